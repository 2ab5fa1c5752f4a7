import { open } from 'node:fs/promises';
import { openModel, readSafetensors, tensorsDigest, type Checkpoint, type Tensors } from '#core';

/** What `initial_weights` holds. */
export interface WarmStart {
  /** The file that was read. */
  readonly path: string;
  readonly weights: Tensors;
  /** Absent for a safetensors file. */
  readonly checkpoint?: Checkpoint;
  /** Stands for the path in the job's digest. */
  readonly digest: string;
}

export async function readWarmStart(given: string): Promise<WarmStart> {
  if (await looksLikeSafetensors(given)) {
    const weights = await readSafetensors(given);
    return { path: given, weights, digest: digestOf(weights) };
  }
  const { path, checkpoint } = await openModel(given);
  return { path, checkpoint, weights: checkpoint.weights, digest: digestOf(checkpoint.weights) };
}

/** Its JSON header follows an 8-byte length. Whatever cannot be read is left for `openModel` to explain. */
async function looksLikeSafetensors(path: string): Promise<boolean> {
  if (path.toLowerCase().endsWith('.safetensors')) return true;
  const file = await open(path).catch(() => undefined);
  const start = await file?.read(Buffer.alloc(9), 0, 9, 0).catch(() => undefined);
  await file?.close();
  return start?.buffer.toString('latin1', 4) === '\0\0\0\0{';
}

function digestOf(weights: Tensors): string {
  return `sha256:${tensorsDigest(weights)}`;
}
