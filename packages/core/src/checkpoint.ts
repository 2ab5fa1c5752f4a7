import { EntenteError } from './errors.js';
import { DamagedFile, readTensorFile, writeTensorFile, type TensorFileKind } from './files/tensor-file.js';
import type { Checkpoint } from './model.js';
import { decodeCheckpointHeader, encodeCheckpointHeader } from './wire/model-codec.js';

const CHECKPOINT: TensorFileKind = { magic: 'ENTENTEC', version: 1, noun: 'checkpoint', code: 'model' };

/** Writes the file whole or not at all, and returns once it is on the disk. */
export async function writeCheckpoint(path: string, checkpoint: Checkpoint): Promise<void> {
  const { weights, optimizerState, extra } = checkpoint;
  await writeTensorFile(path, CHECKPOINT, encodeCheckpointHeader(checkpoint), [weights, optimizerState, extra.tensors]);
}

/** Reads a checkpoint file and verifies its checksum. */
export async function readCheckpoint(path: string): Promise<Checkpoint> {
  return readTensorFile(path, CHECKPOINT, async (header, read) => {
    const { layout, facts } = decodeCheckpointHeader(header);
    return {
      ...facts,
      weights: await read(layout.weights),
      optimizerState: await read(layout.optimizerState),
      extra: { tensors: await read(layout.extra), values: layout.extraValues },
    };
  });
}

/** Whether reading failed because the file is damaged, as opposed to unreadable or too new. */
export function isDamage(error: unknown): error is EntenteError {
  return error instanceof EntenteError && error.cause instanceof DamagedFile;
}
