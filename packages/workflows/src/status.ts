import { join } from 'node:path';
import { z } from 'zod';
import {
  anyManifestFile,
  configurationFolder,
  EntenteError,
  isLocked,
  JsonFormat,
  LEADERBOARD_FILE,
  leaderboardFile,
  MANIFEST_FILE,
  type CommonManifest,
} from '#core';
import { checkpointName, defaultModelOf, savedRounds } from '#protocol';
import { hostStatus, RUN_FILE, STATUS_FILE, type RunGauge } from '#server';
import { roundRecord } from './training/folder/history.js';
import { manifestFile, type Manifest, type ModelEntry } from './training/folder/manifest.js';
import { runFile, type RunFile } from './training/folder/run-file.js';

const statusSchema = hostStatus.extend({
  /** Finished so far. A workflow plugin's are its commits. */
  round: z.int(),
  rounds: z.int(),
  last: roundRecord.optional(),
});

/** What a server is doing. */
export type ServerStatus = z.output<typeof statusSchema>;
export const statusFile = new JsonFormat(1, statusSchema);

/** What a workflow says of itself in the server's status. Its `stage` takes the place of the open questions. */
export type RunProgress = Pick<ServerStatus, 'round' | 'rounds' | 'last' | 'stage'>;

export function gaugesOf({ round, rounds, last }: RunProgress): RunGauge[] {
  const results = last && [
    { name: 'entente_train_loss', help: "The last round's training loss.", value: last.train_loss },
    { name: 'entente_validation', help: "The last round's validation measures.", value: last.validation ?? {} },
  ];
  return [
    { name: 'entente_round', help: 'Rounds finished.', value: round },
    { name: 'entente_rounds', help: 'Rounds that the job asks for.', value: rounds },
    ...(results ?? []).map((gauge) => ({ ...gauge, isResult: true })),
  ];
}

/** How the run in a folder stands, whether or not its server is running. */
export interface RunStatus
  extends
    Partial<ServerStatus>,
    Pick<Manifest, 'run_id' | 'kind' | 'model_name' | 'description' | 'reason' | 'start_time' | 'end_time'>,
    Partial<Pick<Manifest, 'best_by' | 'positive_class'>> {
  /** `interrupted`: the server died, and the same command resumes the run. */
  readonly status: Manifest['status'] | 'interrupted';
  /** The newest model that counts. Paths are relative to the run folder. */
  readonly last_model?: Pick<ModelEntry, 'round' | 'checkpoint'> | undefined;
  readonly best_model?: Pick<ModelEntry, 'round' | 'checkpoint' | 'score' | 'threshold'> | undefined;
  /** Which of those two the folder stands for: `best` or `last_1`. */
  readonly default_model?: string | undefined;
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
  const manifest = await anyManifestFile.read(join(folder, MANIFEST_FILE));
  if (!manifest)
    throw new EntenteError('folder', `${folder} holds no run. Name the folder that the server has as --out.`);
  const { run_id, kind, model_name, description, status, reason, start_time, end_time } = manifest;
  // The lock is tried before the manifest and after it, or a run that starts in between would seem to have died.
  const interrupted = status === 'running' && !alive && !isLocked(folder);
  const server = await statusFile.read(join(folder, STATUS_FILE));
  const common = { run_id, kind, model_name, description, reason, start_time, end_time, ...server };
  const models = kind === undefined && (await readModels(folder, { manifest, server, interrupted }));
  return { status: interrupted ? 'interrupted' : status, ...common, ...models };
}

async function readModels(
  folder: string,
  found: { manifest: CommonManifest; server: ServerStatus | undefined; interrupted: boolean },
): Promise<Partial<RunStatus>> {
  const manifest = manifestFile.parse(anyManifestFile.text(found.manifest), join(folder, MANIFEST_FILE));
  const { best, last_1: last } = manifest.models;
  // A killed server's checkpoints can be a moment ahead of its manifest and its status.
  const [round] = found.interrupted ? await savedRounds(folder) : [];
  const winner = (await leaderboardFile.readIfSound(join(folder, LEADERBOARD_FILE)))?.summary.winner;
  const run = await runFile.readIfSound(
    join(folder, winner === undefined ? '' : configurationFolder(winner), RUN_FILE),
  );
  return {
    best_by: manifest.best_by,
    positive_class: manifest.positive_class,
    default_model: defaultModelOf(manifest),
    best_model: best && {
      round: best.round,
      checkpoint: best.checkpoint,
      score: best.score,
      threshold: best.threshold,
    },
    last_model: last && { round: last.round, checkpoint: last.checkpoint },
    without_model: withoutModel(manifest, found.server, run),
    ...(round !== undefined && { round, last_model: { round, checkpoint: checkpointName(round) } }),
  };
}
