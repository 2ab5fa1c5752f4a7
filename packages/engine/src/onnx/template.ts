import protobuf from 'protobufjs/light.js';
import { byteLengthOf, type TensorSpec } from '#core';
import { ELEMENT_TYPES, encodeModel, ONNX, type GraphProto } from './proto.js';

/**
 * An ONNX file without the values of its weights. The file is `head` and then, for each weight in any order, its
 * prefix and its raw bytes. So it can be written from a stream, and the template serves every round of a run.
 */
export interface OnnxTemplate {
  readonly head: Uint8Array;
  /** By the weight's name. A tensor that the graph does not read has none, and is left out. */
  readonly prefixes: ReadonlyMap<string, Uint8Array>;
}

const LENGTH_DELIMITED = 2;

/** A message's fields may come in any order, so the graph goes last in the model and the weights last in the graph. */
export function encodeTemplate(graph: GraphProto, weights: readonly TensorSpec[]): OnnxTemplate {
  const prefixes = new Map<string, Uint8Array>();
  let weightBytes = 0;
  for (const spec of weights) {
    const values = byteLengthOf(spec);
    const facts = encoded('Tensor', { name: spec.name, dims: spec.shape, dataType: ELEMENT_TYPES[spec.dtype] });
    const tensor = Buffer.concat([facts, opening('Tensor', 'rawData', values)]);
    const prefix = Buffer.concat([opening('Graph', 'initializer', tensor.length + values), tensor]);
    prefixes.set(spec.name, prefix);
    weightBytes += prefix.length + values;
  }
  const nodes = encoded('Graph', graph);
  const model = encodeModel(undefined, {
    standard: true,
    text: graph.node.some(({ opType }) => opType === 'RegexFullMatch'),
  });
  return { head: Buffer.concat([model, opening('Model', 'graph', nodes.length + weightBytes), nodes]), prefixes };
}

function encoded(message: string, fields: object): Uint8Array {
  return ONNX.lookupType(message).encode(fields).finish();
}

/** What comes before the `length` bytes of a field. */
function opening(message: string, field: string, length: number): Uint8Array {
  const { id } = ONNX.lookupType(message).fields[field]!;
  return protobuf.Writer.create()
    .uint32((id << 3) | LENGTH_DELIMITED)
    .uint32(length)
    .finish();
}
