import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { configurationFolder, CONFIGURATIONS, JsonFormat, LEADERBOARD_FILE, namesIn, savedRounds } from '#core';
import type { DataSchema } from '#core';

export const SEARCH_FILE = 'search.json';
export const RESTING_FOLDER = 'resting';
export const LEADERBOARD_CSV = 'leaderboard.csv';
export const WINNER_JOB = 'winner.job.json';

const failure = z.object({ configuration: z.int(), round: z.int(), reason: z.string() });

const searchSchema = z.object({
  mode: z.enum(['hopping', 'federated']),
  roster: z.array(z.string()),
  rounds: z.int(),
  /** What stands for each file that the job names, in the job's order. */
  sources: z.array(z.string()),
  /** For each configuration, the name under which a later search knows it. */
  keys: z.array(z.string()),
  schema: z.custom<DataSchema>((schema) => typeof schema === 'object' && schema !== null),
  /** For each configuration, the rounds taken over from an earlier search. Absent until all have been. */
  carried: z.array(z.int()).optional(),
  /** Each in the round that it could not finish. */
  failures: z.array(failure),
});

/** `search.json`: what a search needs to go on, beside its configurations' checkpoints. */
export type SearchRecord = z.output<typeof searchSchema>;
export type Failure = z.output<typeof failure>;

export const searchFile = new JsonFormat(1, searchSchema);

/** Whether any configuration in a search's folder has finished a round. */
export async function holdsSearchRounds(path: string): Promise<boolean> {
  for (const name of await namesIn(join(path, CONFIGURATIONS))) {
    if (/^\d+$/.test(name) && (await savedRounds(join(path, configurationFolder(Number(name))))).length > 0)
      return true;
  }
  return false;
}

/** Removes what a search has left that never finished a round, so that a mended job can take the folder over. */
export async function clearSearch(path: string): Promise<void> {
  if (!(await namesIn(path)).includes(SEARCH_FILE)) return;
  for (const name of [LEADERBOARD_FILE, LEADERBOARD_CSV, WINNER_JOB, RESTING_FOLDER, CONFIGURATIONS, SEARCH_FILE]) {
    await rm(join(path, name), { recursive: true, force: true });
  }
}
