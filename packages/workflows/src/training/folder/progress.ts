import { z } from 'zod';
import { parseSettings, type Checkpoint, type Job, type Registry } from '#core';
import { advanceDiagnostics, runDiagnostics, type RoundDiagnostics } from './diagnostics.js';
import { roundRecord, type RoundRecord } from './history.js';
import { chainSchema, type Chain } from './linking.js';
import { outranks, rankingOf, scoredRound, scoreOf } from './ranking.js';

/** Each a round whose saved state the party holds, or 0. */
const partyStates = z.object({
  last: z.int(),
  /** The one that goes with the best model. */
  best: z.int(),
  /** `last` and `best` as the checkpoint before names them, in case the run has to fall back to it. */
  earlier: z.array(z.int()),
});

const progressSchema = z.object({
  record: roundRecord,
  best: scoredRound,
  chain: chainSchema.optional(),
  /** The rounds that the manifest names as the last, newest first. */
  recent: z.array(scoredRound),
  earlier_best: z.int(),
  states: z.array(z.tuple([z.string(), partyStates])),
  /** Under privacy, in how many rounds each party has counted. */
  counted: z.array(z.tuple([z.string(), z.int()])).optional(),
  /** The job's `strategy`, as canonical JSON. A warm start keeps the strategy's state if it is the same. */
  strategy: z.string(),
  diagnostics: runDiagnostics.optional(),
});

/** What the server keeps in a checkpoint's notes so that it can go on from there. */
export type Progress = z.output<typeof progressSchema>;
export type PartyStates = z.output<typeof partyStates>;

export const NO_STATES: PartyStates = { last: 0, best: 0, earlier: [] };

export function progressOf(checkpoint: Checkpoint): Progress {
  return parseSettings(progressSchema, checkpoint.notes, "The checkpoint's notes", 'model');
}

/** Whether any round was, so that the run stands for its best round, and not for its last. */
export function isValidated(progress: Progress | undefined): boolean {
  return progress?.diagnostics !== undefined;
}

export interface FinishedRound {
  readonly record: RoundRecord;
  readonly validatedByServer: boolean;
  /** For each party that counted, whether it saved a state. */
  readonly savedState: ReadonlyMap<string, boolean>;
  readonly strategy: string;
  readonly diagnostics?: RoundDiagnostics | undefined;
  /** Set if the parties validated it, and the server did not. */
  readonly chain?: Chain | undefined;
}

/** The progress after one more round. The best model is the first with the best score from the most trusted source. */
export function advance(
  before: Progress | undefined,
  round: FinishedRound,
  plan: { job: Job; registry: Registry },
): Progress {
  const { record, validatedByServer, savedState, strategy } = round;
  const { measure, direction } = rankingOf(plan);
  const candidate = { ...scoreOf(record, measure, validatedByServer), threshold: record.threshold };
  const best = !before || outranks(candidate, before.best, direction) ? candidate : before.best;
  const recent = [candidate, ...(before?.recent ?? [])].slice(0, plan.job.keep_last);

  const known = new Map(before?.states);
  const states = [...new Set([...known.keys(), ...savedState.keys()])].flatMap((party): Progress['states'] => {
    const old = known.get(party) ?? NO_STATES;
    const last = savedState.has(party) ? (savedState.get(party) ? record.round : 0) : old.last;
    const next = { last, best: best === candidate ? last : old.best, earlier: [old.last, old.best] };
    return roundsToKeep(next).length > 0 ? [[party, next]] : [];
  });
  const diagnostics = advanceDiagnostics(before?.diagnostics, round.diagnostics, best === candidate);
  const counted = plan.job.privacy && countedAfter(before, record);
  return {
    record,
    best,
    chain: round.chain ?? before?.chain,
    recent,
    earlier_best: before?.best.round ?? 0,
    states,
    counted,
    strategy,
    diagnostics,
  };
}

function countedAfter(before: Progress | undefined, { parties }: RoundRecord): Progress['counted'] {
  const counts = new Map(before?.counted);
  for (const party of parties) counts.set(party, (counts.get(party) ?? 0) + 1);
  return [...counts];
}

export function roundsToKeep({ last, best, earlier }: PartyStates): number[] {
  return [...new Set([last, best, ...earlier])].filter((round) => round > 0);
}
