import {
  finishDigest,
  readTensorFile,
  streamTensorFile,
  writeTensorFile,
  type Checkpoint,
  type TensorFileKind,
  type TensorSpec,
} from '#core';
import { decodeCheckpointHeader, encodeCheckpointHeader } from '../wire/model-codec.js';

const CHECKPOINT: TensorFileKind = { magic: 'ENTENTEC', version: 1, noun: 'checkpoint', code: 'model' };

/**
 * Writes the file whole or not at all, and returns once it is on the disk. `attest` gets the weights' `tensorsDigest`
 * before the file takes its name, and can prevent that by throwing.
 */
export async function writeCheckpoint(
  path: string,
  checkpoint: Checkpoint,
  attest?: (digest: string) => void,
): Promise<void> {
  const { weights, optimizerState, extra } = checkpoint;
  const [header, groups] = [encodeCheckpointHeader(checkpoint), [weights, optimizerState, extra.tensors]];
  await writeTensorFile(
    path,
    CHECKPOINT,
    header,
    groups,
    attest && ((values) => attest(finishDigest(values, weights))),
  );
}

/** A checkpoint's weights, as `streamTensorFile` gives them. */
export function streamWeights(path: string): AsyncGenerator<TensorSpec | Uint8Array> {
  return streamTensorFile(path, CHECKPOINT, (header) => decodeCheckpointHeader(header).layout.weights);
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
