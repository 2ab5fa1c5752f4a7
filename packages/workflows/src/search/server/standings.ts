import { join } from 'node:path';
import { EntenteError, SerialQueue, type Bracket, type Ending, type Logger } from '#core';
import { QuorumError } from '#server';
import { byScore } from './objective.js';
import { judge } from './rungs.js';
import { SEARCH_FILE, searchFile, type SearchRecord } from './search-file.js';
import type { Trial } from './trial.js';

export interface StandingsOptions {
  readonly path: string;
  readonly trials: readonly Trial[];
  readonly brackets: readonly Bracket[];
  readonly rounds: number;
  readonly log: Logger;
}

/** How the configurations stand against each other: who may train on, who has failed, and who leads. */
export class Standings {
  readonly trials: readonly Trial[];
  readonly #saves = new SerialQueue({ haltOnError: true });

  constructor(
    private readonly options: StandingsOptions,
    public record: SearchRecord,
  ) {
    this.trials = options.trials;
    for (const failure of record.failures) this.trials[failure.configuration]!.failure = failure;
  }

  /** Applies Hyperband's rungs to what is known now. */
  review(): void {
    for (const bracket of this.options.brackets) {
      const members = this.trials.slice(bracket.first, bracket.first + bracket.count);
      judge(bracket, members, this.options.rounds).forEach((verdict, i) => (members[i]!.verdict = verdict));
    }
  }

  /** Ends a configuration before `round`. The rounds before it still count, whether or not they do yet. */
  async fail(trial: Trial, round: number, reason: string): Promise<void> {
    if (trial.failure && trial.failure.round <= round) return;
    const failure = { configuration: trial.number, round, reason };
    const others = this.record.failures.filter(({ configuration }) => configuration !== trial.number);
    await this.save({ failures: [...others, failure].sort((a, b) => a.configuration - b.configuration) });
    if (!trial.failure || round < trial.failure.round) trial.failure = failure;
    this.options.log.warn(`Configuration ${trial.number} has failed. ${reason}`, {
      event: 'configuration failed',
      configuration: trial.number,
    });
  }

  /** Fails the configuration if the error is its own and would come again. Any other is thrown, and stops the search. */
  async failIfOwnFault(trial: Trial, round: number, error: unknown): Promise<void> {
    const fault = ownFault(error, round);
    if (fault === undefined) throw error;
    await this.fail(trial, round, fault);
  }

  save(change: Partial<SearchRecord>): Promise<void> {
    const record = (this.record = { ...this.record, ...change });
    return this.#saves.run(() => searchFile.write(join(this.options.path, SEARCH_FILE), record));
  }

  /**
   * Those with a score, best first. Scores after different numbers of rounds do not compare, so whoever got further
   * comes first, and one that a callback ended counts as having gone as far as it was let.
   */
  ranked(): Trial[] {
    const reach = ({ last, round, verdict }: Trial): number =>
      last?.stop_reason === undefined ? Math.min(round, verdict.limit) : verdict.limit;
    return this.trials
      .filter((trial) => trial.score && trial.ending?.status !== 'failed')
      .sort((a, b) => reach(b) - reach(a) || byScore(a.score!, b.score!) || a.number - b.number);
  }

  /** Rounds trained in this search, and all that it will train if nothing fails or stops early from here on. */
  progress(): { trained: number; planned: number } {
    const { brackets, rounds } = this.options;
    const sum = (counts: readonly number[]): number => counts.reduce((total, count) => total + count, 0);
    const carried = sum(this.record.carried ?? []);
    const trained = sum(this.trials.map(({ round }) => round)) - carried;
    const left = brackets.map(({ first, count, rungs }) => {
      const members = this.trials.slice(first, first + count);
      const open = members.filter(({ ending }) => !ending).sort((a, b) => b.round - a.round);
      const places = (round: number): number => rungs.findLast((rung) => rung.round < round)?.keep ?? count;
      const stages = [...rungs.map(({ round }) => round), rounds];
      return sum(
        stages.map((end, i) => {
          const start = stages[i - 1] ?? 0;
          const through = members.filter((trial) => trial.ending && trial.verdict.limit >= end).length;
          const ahead = open.slice(0, Math.max(0, places(end) - through));
          return sum(ahead.map(({ round }) => Math.max(0, end - Math.max(start, round))));
        }),
      );
    });
    return { trained, planned: trained + sum(left) };
  }
}

function ownFault(error: unknown, round: number): string | undefined {
  if (error instanceof EntenteError && error.code === 'diverged') return `In round ${round}: ${error.message}`;
  if (!(error instanceof QuorumError)) return undefined;
  const rejection = error.rejections.find(({ code }) => code === 'diverged' || code === 'job');
  return rejection && `In round ${round}, at ${rejection.party}, ${rejection.reason}.`;
}

export function isSameEnding(a: Ending | undefined, b: Ending | undefined): boolean {
  return a?.status === b?.status && a?.reason === b?.reason;
}
