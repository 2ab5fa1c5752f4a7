import { join } from 'node:path';
import { z } from 'zod';
import {
  canonicalJson,
  configurationFolder,
  EntenteError,
  isLocked,
  JsonFormat,
  LEADERBOARD_FILE,
  leaderboardFile,
  SerialQueue,
} from '#core';
import { checkpointName, defaultModelOf, savedRounds } from '#protocol';
import {
  MANIFEST_FILE,
  manifestFile,
  roundRecord,
  type Manifest,
  type ModelEntry,
  type ServerContext,
} from '#workflows';
import { obstacle, partyActivity, type Activity } from './activity.js';
import { RUN_FILE, runFile, type RunFile } from './folder/run-file.js';

export const STATUS_FILE = 'status.json';
const REFRESH_MS = 500;

const statusSchema = z.object({
  job_digest: z.string(),
  /** Finished so far. */
  round: z.int(),
  rounds: z.int(),
  /** What the server is asking the parties for, if anything. */
  stage: z.string().optional(),
  waiting_for: z.array(z.string()),
  parties: z.array(
    z.object({ name: z.string(), connected: z.boolean(), obstacle: obstacle.optional(), ...partyActivity.shape }),
  ),
  last: roundRecord.optional(),
  /** Of tensors, over the whole run. */
  bytes_sent: z.number(),
  bytes_received: z.number(),
  /** Since the server last started. */
  rejected_updates: z.int(),
});

/** What a server is doing. */
export type ServerStatus = z.output<typeof statusSchema>;

export const statusFile = new JsonFormat(1, statusSchema);

export function statusOf({ plan, attendance, lobby, dispatcher, folder }: ServerContext, digest: string): ServerStatus {
  const last = folder.progress?.record;
  return {
    job_digest: digest,
    round: last?.round ?? 0,
    rounds: plan.job.rounds,
    stage: dispatcher.stage,
    waiting_for: dispatcher.waitingFor(),
    parties: attendance.roster.map((name) => ({
      name,
      connected: lobby.descriptionOf(name) !== undefined,
      obstacle: lobby.obstacleOf(name),
      ...lobby.activity.of(name),
    })),
    last,
    ...lobby.activity.traffic(),
    rejected_updates: dispatcher.rejections,
  };
}

/** Takes up the counts of the server that ran here before. They are only for show, so a damaged file is passed over. */
export async function restoreActivity(folder: string, activity: Activity): Promise<void> {
  const earlier = await statusFile.readIfSound(join(folder, STATUS_FILE));
  if (earlier) activity.restore(earlier);
}

/** Keeps `status.json` current for `entente status`. Returns the function that writes it a last time. */
export async function publishStatus(folder: string, status: () => ServerStatus): Promise<() => Promise<void>> {
  let written = '';
  const writes = new SerialQueue();
  const refresh = (): Promise<void> =>
    writes.run(async () => {
      const now = status();
      if (written === (written = canonicalJson(now))) return;
      // The run does not depend on this file, and reports a full disk itself.
      await statusFile.write(join(folder, STATUS_FILE), now, { durable: false }).catch(() => (written = ''));
    });
  await refresh();
  const timer = setInterval(() => void refresh(), REFRESH_MS);
  return () => {
    clearInterval(timer);
    return refresh();
  };
}

/** How the run in a folder stands, whether or not its server is running. */
export interface RunStatus
  extends
    Partial<ServerStatus>,
    Pick<
      Manifest,
      'run_id' | 'model_name' | 'description' | 'reason' | 'start_time' | 'end_time' | 'best_by' | 'positive_class'
    > {
  /** `interrupted`: the server died, and the same command resumes the run. */
  readonly status: Manifest['status'] | 'interrupted';
  /** The newest model that counts. Paths are relative to the run folder. */
  readonly last_model?: Pick<ModelEntry, 'round' | 'checkpoint'> | undefined;
  readonly best_model?: Pick<ModelEntry, 'round' | 'checkpoint' | 'score' | 'threshold'> | undefined;
  /** Which of those two the folder stands for: `best` or `last_1`. */
  readonly default_model: string;
  /** Once the run has completed: the parties that the final model did not reach. */
  readonly without_model?: readonly string[] | undefined;
}

/** `run` is that of the final model, which in a search is the winner's. Undefined before the handover. */
export function withoutModel(
  manifest: Manifest | null | undefined,
  status: ServerStatus | null | undefined,
  run: RunFile | null | undefined,
): string[] | undefined {
  if (manifest?.status !== 'completed' || !run?.delivered) return undefined;
  const reached = new Set(run.delivered.parties);
  return status?.parties.flatMap(({ name }) => (reached.has(name) ? [] : name));
}

/** How the run in a folder stands, whether or not its server is alive. */
export async function readStatus(folder: string): Promise<RunStatus> {
  const alive = isLocked(folder);
  const manifest = await manifestFile.read(join(folder, MANIFEST_FILE));
  if (!manifest)
    throw new EntenteError('folder', `${folder} holds no run. Name the folder that the server has as --out.`);
  const { run_id, model_name, description, status, reason, start_time, end_time, best_by, models } = manifest;
  const { best, last_1: last } = models;
  // The lock is tried before the manifest and after it, or a run that starts in between would seem to have died.
  const interrupted = status === 'running' && !alive && !isLocked(folder);
  // A killed server's checkpoints can be a moment ahead of its manifest and its status.
  const [round] = interrupted ? await savedRounds(folder) : [];
  const server = await statusFile.read(join(folder, STATUS_FILE));
  const winner = (await leaderboardFile.readIfSound(join(folder, LEADERBOARD_FILE)))?.summary.winner;
  const run = await runFile.readIfSound(
    join(folder, winner === undefined ? '' : configurationFolder(winner), RUN_FILE),
  );
  return {
    run_id,
    model_name,
    description,
    status: interrupted ? 'interrupted' : status,
    reason,
    start_time,
    end_time,
    best_by,
    positive_class: manifest.positive_class,
    default_model: defaultModelOf(manifest),
    best_model: best && {
      round: best.round,
      checkpoint: best.checkpoint,
      score: best.score,
      threshold: best.threshold,
    },
    last_model: last && { round: last.round, checkpoint: last.checkpoint },
    without_model: withoutModel(manifest, server, run),
    ...server,
    ...(round !== undefined && { round, last_model: { round, checkpoint: checkpointName(round) } }),
  };
}
