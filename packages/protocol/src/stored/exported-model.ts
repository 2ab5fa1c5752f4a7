import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { BinaryReader, WireType } from '@bufbuild/protobuf/wire';
import { z } from 'zod';
import {
  EntenteError,
  fileError,
  isRecord,
  JsonFormat,
  namesIn,
  NO_EXTRA_DATA,
  tensorFromBytes,
  zeros,
  type Checkpoint,
  type ModelMeta,
  type Tensor,
  type TensorSpec,
} from '#core';

// A run folder keeps its models for other programs as exports/round-000001.onnx.
export const EXPORTS = 'exports';

export function exportName(round: number, { ema = false } = {}): string {
  return `${EXPORTS}/round-${String(round).padStart(6, '0')}${ema ? '.ema' : ''}.onnx`;
}

/** The rounds that `folder` holds an export of, newest first. */
export async function exportedRounds(folder: string): Promise<number[]> {
  const names = await namesIn(join(folder, EXPORTS));
  const rounds = names.flatMap((name) => /^round-(\d+)(?:\.ema)?\.onnx$/.exec(name)?.[1] ?? []).map(Number);
  return [...new Set(rounds)].sort((a, b) => b - a);
}

/** `model.json`: what a checkpoint has beside its weights, so that an export can stand in for one that was deleted. */
export const MODEL_FILE = 'model.json';
export const modelFile = new JsonFormat(
  1,
  z.object({
    entente_version: z.string(),
    meta: z.custom<ModelMeta>(isRecord),
    tensors: z.array(z.custom<TensorSpec>(isRecord)).readonly(),
  }),
);

/** Field numbers in onnx.proto. */
const [MODEL_GRAPH, GRAPH_INITIALIZER, TENSOR_NAME, TENSOR_RAW_DATA] = [7, 5, 8, 9];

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
    const initializers = fieldsOf(onnx, MODEL_GRAPH).flatMap((graph) => fieldsOf(graph, GRAPH_INITIALIZER));
    const nameOf = (tensor: Uint8Array): string => new TextDecoder().decode(fieldsOf(tensor, TENSOR_NAME)[0]);
    const values = new Map(initializers.map((tensor) => [nameOf(tensor), fieldsOf(tensor, TENSOR_RAW_DATA)[0]]));
    const tensorOf = ({ name, dtype, shape }: TensorSpec): Tensor =>
      // The graph does not read counters, so the file has none.
      dtype === 'int64' && !values.has(name) ? zeros(dtype, shape) : tensorFromBytes(dtype, shape, values.get(name)!);
    return new Map(specs.map((spec) => [spec.name, tensorOf(spec)]));
  } catch (cause) {
    throw new EntenteError('model', `${path} is damaged, or is not this run's. Restore it from a copy.`, { cause });
  }
}

/** Each value of a length-delimited field of a protobuf message. */
function fieldsOf(message: Uint8Array, field: number): Uint8Array[] {
  const reader = new BinaryReader(message);
  const found: Uint8Array[] = [];
  while (reader.pos < reader.len) {
    const [number, type] = reader.tag();
    if (number === field && type === WireType.LengthDelimited) found.push(reader.bytes());
    else reader.skip(type, number);
  }
  return found;
}
