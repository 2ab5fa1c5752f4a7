import { rename } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { fileError, makeFolder, namesIn } from '#core';
import { FrozenWeightsLost, frozenWeightsOf } from './checkpoint.js';
import { unlessDamage } from './damage.js';
import { isTensorFile, TensorStore } from './tensor-store.js';

/** Moves a checkpoint to another folder, where it can be opened without the one that it came from. */
export async function moveCheckpoint(from: string, to: string): Promise<void> {
  await makeFolder(dirname(to));
  const frozen = await frozenWeightsOf(from).catch(unlessDamage);
  const tensors = frozen && (await new TensorStore(dirname(from)).get(frozen.digest));
  if (tensors) await new TensorStore(dirname(to), [dirname(from)]).put(tensors, frozen.digest);
  await rename(from, to).catch((error: unknown) => {
    throw fileError('folder', to, error);
  });
}

/**
 * Deletes the frozen weights that no checkpoint in their folder names, as a crash between the two writes can leave.
 * No checkpoint may be on its way there. If any cannot be read, it may need them, so all stay.
 */
export async function removeUnusedFrozen(files: TensorStore): Promise<void> {
  const unused = new Set(await files.digests());
  for (const name of await namesIn(files.folder)) {
    if (unused.size === 0) return;
    if (isTensorFile(name)) continue;
    try {
      unused.delete((await frozenWeightsOf(join(files.folder, name)))?.digest ?? '');
    } catch {
      return;
    }
  }
  for (const digest of unused) await files.remove(digest);
}

/** For `catch`, where a checkpoint can be made again: without its frozen weights it counts as absent too. */
export function unlessUnusable(error: unknown): undefined {
  if (!(error instanceof FrozenWeightsLost)) unlessDamage(error);
}
