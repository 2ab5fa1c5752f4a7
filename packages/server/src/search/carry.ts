import { readFile, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { checkpointName, CHECKPOINTS, configurationFolder, EntenteError, makeFolder, readCheckpoint } from '#core';
import { fileError, savedRounds, writeAtomic, writeCheckpoint } from '#core';
import { RUN_FILES } from '../folder/manifest.js';
import type { TrialFolders } from './folders.js';
import type { Trial } from './trial.js';

/**
 * Makes a configuration go on where it was in an earlier search, whose folder is only read. Returns the rounds that it
 * brings along. It may be cut short and done again.
 */
export async function carryOver(
  trial: Trial,
  earlier: { readonly path: string; readonly configuration: number },
  folders: TrialFolders,
): Promise<number> {
  const from = join(earlier.path, configurationFolder(earlier.configuration));
  const [newest] = await savedRounds(from);
  if (newest === undefined) return 0;
  if (newest > trial.candidate.job.rounds) {
    const message = `search.warm_start: ${from} has had ${newest} rounds, and they count toward rounds. Raise it to at least that.`;
    throw new EntenteError('job', message);
  }
  await rm(trial.path, { recursive: true, force: true });
  const runId = await folders.use(trial, ({ context }) => context.folder.run.run_id);
  await folders.close(trial);
  await makeFolder(join(trial.path, CHECKPOINTS));
  const history = await readFile(join(from, RUN_FILES.history)).catch((error: unknown) => {
    throw fileError('folder', join(from, RUN_FILES.history), error);
  });
  await writeAtomic(join(trial.path, RUN_FILES.history), history);
  for (const which of [{ ema: true }, { ema: false }]) {
    for (const round of await savedRounds(from, which)) {
      const name = checkpointName(round, which);
      await writeCheckpoint(join(trial.path, name), { ...(await readCheckpoint(join(from, name))), runId });
    }
  }
  return newest;
}
