import { expect, test } from 'vitest';
import { bytesOf, floatTensor } from '#core';
import { AttributeProto_AttributeType, ModelProto } from '../generated/onnx.js';
import { Graph } from '../graph/graph.js';
import { decodeModel } from './decode.js';
import { encodeGraph, graphProto, writeGraph } from './encode.js';
import { encodeTemplate } from './template.js';

test('a template and its weights, in any order, are one model whose values are read in place', () => {
  const graph = new Graph();
  // Their lengths take one byte and three to write.
  const weights = new Map([
    ['bias', floatTensor([7], [1])],
    ['weight', floatTensor(new Float32Array(5000).fill(2), [5000])],
  ]);
  const specs = Array.from(weights, ([name, { dtype, shape }]) => ({ name, dtype, shape }));
  const [bias, weight] = graph.inputs(specs).values();
  const { writer, outputs } = writeGraph(new Map([['y', weight.add(bias)]]), true);
  const { head, prefixes } = encodeTemplate(graphProto(writer, [], outputs), specs);
  const file = Buffer.concat([
    head,
    ...['weight', 'bias'].flatMap((it) => [prefixes.get(it), bytesOf(weights.get(it))]),
  ]);

  const { node, initializer } = decodeModel(file).graph;
  expect(node).toMatchObject([{ opType: 'Add', input: ['weight', 'bias'], output: ['y'] }]);
  expect(initializer).toMatchObject([
    { name: 'weight', dims: [5000n] },
    { name: 'bias', dims: [1n] },
  ]);
  for (const { name, rawData } of initializer) {
    expect([...rawData]).toEqual([...bytesOf(weights.get(name))]);
    expect(rawData.buffer).toBe(file.buffer);
  }
  expect(() => decodeModel(file.subarray(0, -1))).toThrow();
});

test('an attribute that holds 0 is written, and others stay absent', () => {
  const { bytes } = encodeGraph(new Map([['y', new Graph().input('x', [2, 3]).softmax(0)]]));
  const [axis] = decodeModel(bytes).graph.node.find(({ opType }) => opType === 'Softmax').attribute;
  expect(axis).toMatchObject({ name: 'axis', type: AttributeProto_AttributeType.INT, i: 0n, f: undefined });
});

test("the largest int64, which exporters write for a slice's open end, is read exactly", () => {
  const int64Data = [2n ** 63n - 1n, -(2n ** 63n)];
  const bytes = ModelProto.encode({ graph: { initializer: [{ int64Data }] } }).finish();
  expect(decodeModel(bytes).graph.initializer[0].int64Data).toEqual(int64Data);
});
