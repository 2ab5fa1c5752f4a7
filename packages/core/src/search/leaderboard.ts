import { z } from 'zod';
import { JsonFormat } from '../files/json-file.js';
import type { Json } from '../json.js';

export const LEADERBOARD_FILE = 'leaderboard.json';

export const CONFIGURATIONS = 'configs';

/** A configuration's run folder, relative to the search's. */
export function configurationFolder(configuration: number): string {
  return `${CONFIGURATIONS}/${configuration}`;
}

const measures = z.record(z.string(), z.number());

const entrySchema = z.object({
  configuration: z.int().min(0),
  /** From 1. Absent if it failed or has no score yet. */
  rank: z.int().optional(),
  /** `dropped`: Hyperband stopped it. */
  status: z.enum(['waiting', 'running', 'completed', 'dropped', 'failed']),
  reason: z.string().optional(),
  folder: z.string(),
  /** What the search varies, by dotted path. An architecture stands here by its name. */
  settings: z.record(z.string(), z.custom<Json>()),
  /** Finished so far. */
  rounds: z.int(),
  /** Those of its rounds that an earlier search trained. */
  earlier_rounds: z.int().optional(),
  bracket: z.int().optional(),
  /** Under hopping, the party that it is at or needs next. */
  party: z.string().optional(),
  /** The search's measure, in its best round. */
  score: z.number().optional(),
  best_round: z.int().optional(),
  train_loss: z.number().optional(),
  training: measures.optional(),
  validation: measures.optional(),
  /** How long the search had run when its last round ended. */
  elapsed_seconds: z.number().optional(),
});

const leaderboardSchema = z.object({
  summary: z.object({
    method: z.string(),
    mode: z.enum(['hopping', 'federated']),
    /** What ranks the configurations: a validation measure, or `train_loss`. */
    measure: z.string(),
    direction: z.enum(['min', 'max']),
    /** Whether every configuration has ended. Until then the winner is only the leader. */
    finished: z.boolean(),
    winner: z.int().min(0).optional(),
    /** The winner as a plain job, once the search has finished. */
    winner_job: z.string().optional(),
    parties: z.array(z.string()),
    /** The most that a configuration gets. */
    rounds: z.int(),
    /** Over all configurations. */
    rounds_trained: z.int(),
    rounds_planned: z.int(),
    /** From the first training on, without the time in which the server was down. */
    elapsed_seconds: z.number(),
    /** Under hopping, how much of that time each party has spent on training and validating. */
    busy_seconds: measures.optional(),
  }),
  /** Best first. */
  configurations: z.array(entrySchema),
});

/** `leaderboard.json`: how a search stands. Each configuration's curve is the `history.jsonl` in its folder. */
export type Leaderboard = z.output<typeof leaderboardSchema>;
/** How one configuration of a search stands. */
export type LeaderboardEntry = z.output<typeof entrySchema>;

export const leaderboardFile = new JsonFormat(1, leaderboardSchema);
