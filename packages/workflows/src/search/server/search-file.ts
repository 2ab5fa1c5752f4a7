import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import {
  configurationFolder,
  CONFIGURATIONS,
  EntenteError,
  JsonFormat,
  LEADERBOARD_FILE,
  leaderboardFile,
  namesIn,
  type DataSchema,
} from '#core';
import { savedRounds } from '#protocol';
import { lacksCheckpoint, lostCheckpointError, readRecorded } from '../../training/folder/recorded.js';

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

/** Whether any configuration in a search's folder has finished a round, whatever has become of its checkpoints. */
export async function holdsSearchRounds(path: string): Promise<boolean> {
  for (const number of await configurationsIn(path)) {
    const folder = join(path, configurationFolder(number));
    if ((await savedRounds(folder)).length > 0 || (await readRecorded(folder)).round !== undefined) return true;
  }
  const leaderboard = await leaderboardFile.readIfSound(join(path, LEADERBOARD_FILE));
  return (leaderboard?.summary.rounds_trained ?? 0) > 0;
}

/** Refuses a search that has lost a model which it needs for these `rounds`. Those that have lost the race may go. */
export async function checkSearchModels(path: string, rounds: number): Promise<void> {
  const leaderboard = await leaderboardFile.readIfSound(join(path, LEADERBOARD_FILE));
  const entries = new Map(leaderboard?.configurations.map((entry) => [entry.configuration, entry]));
  for (const number of new Set([...entries.keys(), ...(await configurationsIn(path))])) {
    const [folder, entry] = [join(path, configurationFolder(number)), entries.get(number)];
    const recorded = await readRecorded(folder);
    if (entry && entry.rounds > 0 && recorded.round === undefined && (await savedRounds(folder)).length === 0) {
      const message = `${folder} is gone or empty, so the search cannot go on. Nothing was changed. Restore it, or name a new --out.`;
      throw new EntenteError('folder', message);
    }
    const hasEnded =
      entry?.status === 'completed'
        ? leaderboard!.summary.rounds >= rounds
        : entry?.status === 'dropped' || entry?.status === 'failed';
    if (hasEnded && recorded.manifest?.done_flag && number !== leaderboard?.summary.winner) continue;
    if (await lacksCheckpoint(folder, recorded)) throw lostCheckpointError(folder, recorded);
  }
}

async function configurationsIn(path: string): Promise<number[]> {
  return (await namesIn(join(path, CONFIGURATIONS))).filter((name) => /^\d+$/.test(name)).map(Number);
}

/** Removes what a search has left that never finished a round, so that a mended job can take the folder over. */
export async function clearSearch(path: string): Promise<void> {
  if (!(await namesIn(path)).includes(SEARCH_FILE)) return;
  for (const name of [LEADERBOARD_FILE, LEADERBOARD_CSV, WINNER_JOB, RESTING_FOLDER, CONFIGURATIONS, SEARCH_FILE]) {
    await rm(join(path, name), { recursive: true, force: true });
  }
}
