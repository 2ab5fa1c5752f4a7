import { byteLengthOf, bytesOf, EntenteError, type DataSchema, type Tensors } from '#core';
import { widthOf } from '../../data/inputs.js';
import { kernel, where } from '../graph/functions.js';
import { Graph } from '../graph/graph.js';
import { ANY_ROWS } from '../graph/shapes.js';
import type { Value } from '../graph/value.js';
import { perChannel } from '../layers/checks.js';
import { graphProto, writeGraph, type Port } from '../onnx/encode.js';
import { encodeFrame, type Frame } from '../onnx/frame.js';
import type { Model } from './model.js';

/** An ONNX file is one protobuf message, which must stay under 2 GiB. Some of that is left for the graph. */
const MOST_WEIGHT_BYTES = 2 ** 31 - 2 ** 26;

export interface OnnxFrame extends Frame {
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

/**
 * The model as an ONNX file of standard ops, for any number of rows. Its input `input` takes raw numbers in the
 * schema's order, with categories one-hot, NaN for an empty cell and bytes from 0 to 255. Its outputs are `scores` and
 * `outputs`.
 */
export function exportOnnx(model: Model, weights: Tensors): Uint8Array {
  const { head, prefixes } = onnxFrame(model);
  const fitted = model.fitWeights(weights);
  return Buffer.concat([head, ...[...prefixes].flatMap(([name, prefix]) => [prefix, bytesOf(fitted.get(name)!)])]);
}

export function fitsOnnx({ tensors }: Model): boolean {
  return tensors.reduce((bytes, spec) => bytes + byteLengthOf(spec), 0) <= MOST_WEIGHT_BYTES;
}

/** That file without the values of its weights. */
export function onnxFrame(model: Model): OnnxFrame {
  if (!fitsOnnx(model)) {
    throw new EntenteError(
      'model',
      'The model is too large for one ONNX file, which holds 2 GiB. Export it as safetensors.',
    );
  }
  const graph = new Graph();
  const x = prepared(graph.input('input', [ANY_ROWS, ...model.schema.rowShape]), model.schema);
  const { output } = model.forward(x, { weights: graph.inputs(model.tensors) });
  const written = writeGraph(new Map(Object.entries({ scores: model.scores(output), outputs: output })), true);
  const read = new Set(written.inputs.map(({ name }) => name));
  const [inputs, outputs] = [written.inputs.filter(({ name }) => name === 'input'), written.outputs];
  const weights = model.tensors.filter(({ name }) => read.has(name));
  return { ...encodeFrame(graphProto(written.writer, inputs, outputs), weights), inputs, outputs };
}

/** For each step along the first axis of a row. Empty if the data has no columns. */
export function inputScaling({ columns }: DataSchema): { mean: number; deviation: number }[] {
  return columns.flatMap((column) =>
    Array.from({ length: widthOf(column) }, (_, i) =>
      column.kind === 'number' && i === 0 ? column : { mean: 0, deviation: 1 },
    ),
  );
}

/** Divides bytes, fills empty cells and standardises, as reading the data does. */
function prepared(input: Value, schema: DataSchema): Value {
  const { standardised, bytes } = schema;
  const raw = bytes ? input.div(255) : input;
  const inputs = inputScaling(schema);
  if (inputs.length === 0) return raw;
  const means = perChannel(raw.graph.constant(inputs.map(({ mean }) => mean)), raw);
  const empty = kernel({ type: 'IsNaN', attributes: {} }, [raw], { shape: raw.shape, dtype: 'bool' });
  const filled = where(empty, means, raw);
  return standardised
    ? filled.sub(means).div(perChannel(raw.graph.constant(inputs.map(({ deviation }) => deviation)), raw))
    : filled;
}
