import { byteLengthOf, bytesOf, EntenteError, type DataSchema, type Job, type Tensors } from '#core';
import { kernel, where } from '../graph/functions.js';
import { Graph } from '../graph/graph.js';
import { ANY_ROWS } from '../graph/shapes.js';
import type { Value } from '../graph/value.js';
import { perChannel } from '../layers/checks.js';
import { columnFront, needsColumns } from '../onnx/columns.js';
import { graphProto, writeGraph, type Port } from '../onnx/encode.js';
import { encodeFrame, type Frame } from '../onnx/frame.js';
import type { PortType } from '../onnx/proto.js';
import type { Model } from './model.js';

/** An ONNX file is one protobuf message, which must stay under 2 GiB. Some of that is left for the graph. */
const MOST_WEIGHT_BYTES = 2 ** 31 - 2 ** 26;

const OUTPUTS = ['scores', 'outputs'];

export interface OnnxFrame extends Frame {
  /** Whether there is an input for each column of a table, and not the one matrix `input`. */
  readonly byColumn: boolean;
  readonly inputs: readonly Port<PortType>[];
  readonly outputs: readonly Port[];
}

/**
 * The model as an ONNX file of standard ops, for any number of rows. If `dataset` is a table of more than
 * numbers, it takes each column by name. Otherwise `input` takes raw numbers in the schema's order, with any categories
 * one-hot, NaN for an empty cell and bytes from 0 to 255. Its outputs are `scores` and `outputs`.
 */
export function exportOnnx(model: Model, weights: Tensors, dataset?: Job['dataset']): Uint8Array {
  const { head, prefixes } = onnxFrame(model, dataset);
  const fitted = model.fitWeights(weights);
  return Buffer.concat([head, ...[...prefixes].flatMap(([name, prefix]) => [prefix, bytesOf(fitted.get(name)!)])]);
}

export function fitsOnnx({ tensors }: Model): boolean {
  return tensors.reduce((bytes, spec) => bytes + byteLengthOf(spec), 0) <= MOST_WEIGHT_BYTES;
}

/** That file without the values of its weights. */
export function onnxFrame(model: Model, dataset?: Job['dataset']): OnnxFrame {
  if (!fitsOnnx(model)) {
    throw new EntenteError(
      'model',
      'The model is too large for one ONNX file, which holds 2 GiB. Export it as safetensors.',
    );
  }
  const graph = new Graph();
  const { schema } = model;
  const taken = [...OUTPUTS, ...model.tensors.map(({ name }) => name)];
  const front = dataset?.name === 'table' && needsColumns(schema) ? columnFront(schema, taken) : undefined;
  const x = front ? graph.input(front.result, [ANY_ROWS, ...schema.rowShape]) : fromMatrix(graph, schema);
  const { output } = model.forward(x, { weights: graph.inputs(model.tensors) });
  const written = writeGraph(
    new Map(Object.entries({ scores: model.scores(output), outputs: output })),
    true,
    front?.writer,
  );
  const read = new Set(written.inputs.map(({ name }) => name));
  const [inputs, outputs] = [front?.inputs ?? written.inputs.filter(({ name }) => name === 'input'), written.outputs];
  const weights = model.tensors.filter(({ name }) => read.has(name));
  return {
    ...encodeFrame(graphProto(written.writer, inputs, outputs), weights),
    byColumn: front !== undefined,
    inputs,
    outputs,
  };
}

/** For each step along the first axis of a row of `input`, which has no flags. Empty if the data has no columns. */
export function inputScaling({ columns }: DataSchema): { mean: number; deviation: number }[] {
  return columns.flatMap((column) =>
    column.kind === 'number' ? [column] : column.categories.map(() => ({ mean: 0, deviation: 1 })),
  );
}

/** The net's input from `input`, with a flag beside each column that has one. */
function fromMatrix(graph: Graph, schema: DataSchema): Value {
  const flags = schema.columns.flatMap((column) =>
    column.kind === 'number' ? [column.missingFlag] : column.categories.map(() => false),
  );
  const input = graph.input('input', [ANY_ROWS, ...(flags.includes(true) ? [flags.length] : schema.rowShape)]);
  const values = prepared(input, schema);
  if (!flags.includes(true)) return values;
  const [ofValues, ofFlags] = [
    flags.flatMap((flag, i) => (flag ? [i, -1] : [i])),
    flags.flatMap((flag, i) => (flag ? [-1, i] : [-1])),
  ];
  return values.take(1, ofValues).add(isEmpty(input).cast('float32').take(1, ofFlags));
}

function isEmpty(raw: Value): Value {
  return kernel({ type: 'IsNaN', attributes: {} }, [raw], { shape: raw.shape, dtype: 'bool' });
}

/** Divides bytes, fills empty cells and standardises, as reading the data does. */
function prepared(input: Value, schema: DataSchema): Value {
  const { standardised, bytes } = schema;
  const raw = bytes ? input.div(255) : input;
  const inputs = inputScaling(schema);
  if (inputs.length === 0) return raw;
  const means = perChannel(raw.graph.constant(inputs.map(({ mean }) => mean)), raw);
  const filled = where(isEmpty(raw), means, raw);
  return standardised
    ? filled.sub(means).div(perChannel(raw.graph.constant(inputs.map(({ deviation }) => deviation)), raw))
    : filled;
}
