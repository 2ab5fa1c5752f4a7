import { basename, join, resolve } from 'node:path';
import { z } from 'zod';
import { EntenteError } from '../errors.js';
import { isNetJob, type CommonJob } from '../job/job.js';
import { quote } from '../text.js';
import { VERSION } from '../version.js';
import { JsonFormat } from './json-file.js';

export const MANIFEST_FILE = 'train_result.json';
/** What every run folder has, by its key in the manifest. */
export const COMMON_FILES = { config: 'job.json', train_log: 'train.log' } as const;
export const LOG_FILE = COMMON_FILES.train_log;

/** What the manifest of every kind of run says. */
export const commonManifest = z.object({
  run_id: z.string(),
  /** The job's, unless that is the default. */
  kind: z.string().optional(),
  model_name: z.string(),
  description: z.string(),
  entente_version: z.string(),
  status: z.enum(['running', 'completed', 'stopped', 'failed']),
  /** Why it stopped or failed, or why a callback ended it. */
  reason: z.string().optional(),
  /** Set with `end_time` and a status other than `running`, once no export is pending. Resuming clears it. */
  done_flag: z.boolean(),
  start_time: z.string(),
  end_time: z.string().optional(),
  config: z.string(),
  train_log: z.string(),
});
export type CommonManifest = z.output<typeof commonManifest>;
export type Ending = Pick<CommonManifest, 'status' | 'reason' | 'end_time'>;

/** The keys of the run's own kind are kept as they are. */
export const anyManifestFile = new JsonFormat(1, commonManifest.loose());

export function commonManifestOf(
  { path, job, run }: { path: string; job: CommonJob; run: Pick<CommonManifest, 'run_id' | 'start_time'> },
  { status, reason, end_time: ended = new Date().toISOString() }: Ending,
): CommonManifest {
  const done = status !== 'running';
  return {
    run_id: run.run_id,
    kind: isNetJob(job) ? undefined : job.kind,
    model_name: job.model_name ?? basename(resolve(path)),
    description: job.description ?? '',
    entente_version: VERSION,
    status,
    reason,
    done_flag: done,
    start_time: run.start_time,
    end_time: done ? ended : undefined,
    ...COMMON_FILES,
  };
}

/** For what works on a run's models. Any other fault of the folder is left for its reader to explain. */
export async function refuseRunWithoutModels(folder: string): Promise<void> {
  const kind = (await anyManifestFile.read(join(folder, MANIFEST_FILE)).catch(() => undefined))?.kind;
  if (kind === undefined) return;
  const message = `${folder} holds a run whose kind is ${quote(kind)}, so it has no model. Read its results.json, or use \`entente status\`.`;
  throw new EntenteError('model', message);
}
