import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import {
  EntenteError,
  fileError,
  NO_EXTRA_DATA,
  tensorFromBytes,
  zeros,
  type Checkpoint,
  type Tensor,
  type TensorSpec,
} from '#core';
import { decodeModel } from '#engine';
import { exportName, MODEL_FILE, modelFile } from '#protocol';

/** One of a run folder's exports as a checkpoint without any training state. */
export async function readExport(
  folder: string,
  { ema, ...place }: Pick<Checkpoint, 'runId' | 'round' | 'bestRound' | 'threshold'> & { readonly ema: boolean },
): Promise<Checkpoint> {
  const path = join(folder, exportName(place.round, { ema }));
  const model = await modelFile.read(join(folder, MODEL_FILE));
  if (!model) {
    const message = `The checkpoint of round ${place.round} in ${folder} is gone, and without ${MODEL_FILE} only other programs can use ${path}. Restore the checkpoint, or serve that file.`;
    throw new EntenteError('model', message);
  }
  const bytes = await readFile(path).catch((error: unknown) => {
    throw fileError('model', path, error);
  });
  return {
    ...place,
    meta: model.meta,
    ententeVersion: model.entente_version,
    lossHistory: [],
    converged: false,
    weights: weightsIn(bytes, model.tensors, path),
    optimizerState: new Map(),
    extra: NO_EXTRA_DATA,
    // A run whose trainer scores rows in its own way has no exports.
    notes: { trainer_predicts: false, ...(ema && { ema }) },
  };
}

function weightsIn(onnx: Uint8Array, specs: readonly TensorSpec[], path: string): Map<string, Tensor> {
  try {
    const values = new Map(decodeModel(onnx).graph?.initializer?.map(({ name, rawData }) => [name, rawData]));
    const tensorOf = ({ name, dtype, shape }: TensorSpec): Tensor =>
      // The graph does not read counters, so the file has none.
      dtype === 'int64' && !values.has(name) ? zeros(dtype, shape) : tensorFromBytes(dtype, shape, values.get(name)!);
    return new Map(specs.map((spec) => [spec.name, tensorOf(spec)]));
  } catch (cause) {
    throw new EntenteError('model', `${path} is damaged, or is not this run's. Restore it from a copy.`, { cause });
  }
}
