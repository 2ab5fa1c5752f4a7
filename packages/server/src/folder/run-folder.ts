import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import {
  claimFolder,
  COMMON_FILES,
  EntenteError,
  JsonFormat,
  quote,
  withDefaults,
  writeAtomic,
  type CommonJob,
} from '#core';
import { anyRunFile, changedJobError, RUN_FILE, type RunRecord } from './run-file.js';

// What every kind of run folder begins with: the lock, `run.json` and the job.

/** Makes or reopens a run folder, and returns what unlocks it. Only a run's own kind can tell what it would lose. */
export async function claimRunFolder(path: string, { kind }: CommonJob): Promise<() => void> {
  const unlock = await claimFolder(path, { marker: RUN_FILE, noun: 'a run folder' });
  try {
    const saved = await anyRunFile.read(join(path, RUN_FILE));
    const held = saved && (withDefaults(saved.job) as CommonJob).kind;
    if (held === undefined || held === kind) return unlock;
    const message = `${path} holds a run of the kind ${quote(held)}, and this job's is ${quote(kind)}. Name a new --out.`;
    throw new EntenteError('folder', message);
  } catch (error) {
    unlock();
    throw error;
  }
}

export interface Settling<Run extends RunRecord> {
  readonly path: string;
  readonly format: JsonFormat<Run>;
  /** Whether the folder holds a committed step. Until then there is nothing to lose, so a mended job may take it over. */
  readonly hasSteps: boolean;
  /** What the run is bound to, given what the folder says of an earlier start. */
  readonly bind: (saved: Run | undefined) => Promise<Omit<Run, 'run_id' | 'start_time'>>;
  /** Says where the two first differ. */
  readonly compare: (saved: Run, wanted: Omit<Run, 'run_id' | 'start_time'>) => string | undefined;
}

/** The folder's `run.json`: that of the run which goes on, or a new one. */
export async function settleRun<Run extends RunRecord>(settling: Settling<Run>): Promise<Run> {
  const { path, format, hasSteps, bind, compare } = settling;
  const saved = await format.read(join(path, RUN_FILE));
  const wanted = await bind(hasSteps ? saved : undefined);
  const change = saved && compare(saved, wanted);
  if (saved && change === undefined && (hasSteps || !saved.abandoned)) return saved;
  if (change !== undefined && hasSteps) throw changedJobError(path, change, wanted.job);
  const run = { run_id: randomBytes(8).toString('hex'), start_time: new Date().toISOString(), ...wanted } as Run;
  await format.write(join(path, RUN_FILE), run);
  return run;
}

export function saveJob(path: string, job: CommonJob): Promise<void> {
  return writeAtomic(join(path, COMMON_FILES.config), `${JSON.stringify(job, null, 2)}\n`);
}
