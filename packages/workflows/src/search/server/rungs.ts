import type { Bracket } from '#core';
import { byScore, type Score } from './objective.js';

/** What is known of a configuration so far. */
export interface Contender {
  /** Its score after that many rounds or, if a callback has ended it before, its last. */
  scoreAfter(round: number): Score | 'pending' | 'failed';
}

export interface Verdict {
  /** The last round that it may train as things stand. */
  readonly limit: number;
  /** Whether that is final, short of all rounds. */
  readonly dropped: boolean;
}

/**
 * Successive halving in one bracket, whose members are `contenders`. At each rung the best go on, and a tie goes to the
 * lower number. A member is promoted or dropped as soon as no score still to come could change that, so nobody waits at
 * a barrier, and yet every verdict is the one that waiting for all would give.
 */
export function judge({ rungs }: Pick<Bracket, 'rungs'>, contenders: readonly Contender[], rounds: number): Verdict[] {
  const verdicts: Verdict[] = contenders.map(() => ({ limit: rounds, dropped: false }));
  let members = contenders.map((_, index) => index);
  // Those who may yet come up from a lower rung.
  let undecided = 0;
  for (const { round, keep } of rungs) {
    const scored: { index: number; score: Score }[] = [];
    for (const index of members) {
      const score = contenders[index]!.scoreAfter(round);
      verdicts[index] = { limit: round, dropped: false };
      if (score === 'pending') undecided++;
      else if (score !== 'failed') scored.push({ index, score });
    }
    const ranked = scored.sort((a, b) => byScore(a.score, b.score) || a.index - b.index).map(({ index }) => index);
    for (const index of ranked.slice(keep)) verdicts[index] = { limit: round, dropped: true };
    members = ranked.slice(0, Math.max(0, keep - undecided));
    undecided = Math.min(keep, ranked.length + undecided) - members.length;
  }
  for (const index of members) verdicts[index] = { limit: rounds, dropped: false };
  return verdicts;
}
