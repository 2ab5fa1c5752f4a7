import { expect, test } from 'vitest';
import { sampleCheckpoint, SCHEMA } from '../../../core/src/testing/samples.js';
import { DataDescription } from '../generated/entente/v1/data.js';
import { ModelMeta } from '../generated/entente/v1/model.js';
import { decodeDescription, decodeSchema, encodeDescription, encodeSchema } from './data-codec.js';
import { decodeMeta, encodeMeta } from './model-codec.js';
import { decodeSpecs, encodeSpecs } from './tensor-codec.js';

const overTheWire = (type, message) => type.decode(type.encode(message).finish());
const { meta } = sampleCheckpoint();

test('a description and a keyed net cross the wire unchanged', () => {
  const columns = ['number', 'category', 'empty'].map((kind) => ({ name: kind, kind, categories: [] }));
  const description = { columns, rowShape: [], label: 'y', classes: ['é'], labelShape: [1], bytes: false };
  expect(decodeDescription(overTheWire(DataDescription, encodeDescription(description)))).toEqual(description);
  const keyed = { ...meta, nnDefine: { out: { layer: 'Linear' }, act: { layer: 'ReLU' } } };
  const received = decodeMeta(overTheWire(ModelMeta, encodeMeta(keyed)));
  expect(received).toEqual(keyed);
  expect(Object.keys(received.nnDefine)).toEqual(['out', 'act']);
});

test.each([
  [{ schema: undefined }, 'has no schema'],
  [{ nnDefine: '[1]' }, 'does not hold layers'],
  [{ lossDefine: '{' }, 'is not JSON'],
  [{ optimizerDefine: '{}' }, 'has no optimizer'],
])('a meta message with %j is refused', (change, message) => {
  expect(() => decodeMeta({ ...encodeMeta(meta), ...change })).toThrow(message);
});

test('an unknown task, an unknown type, a repeated name and an impossible shape are refused', () => {
  expect(() => decodeSchema({ ...encodeSchema(SCHEMA), task: 99 })).toThrow('the task 99 is unknown');
  const [entry] = encodeSpecs([{ name: 'w', dtype: 'float32', shape: [2] }]);
  for (const entries of [[{ ...entry, dataType: 99 }], [entry, entry], [{ ...entry, shape: [2 ** 31, 2 ** 31] }]]) {
    expect(() => decodeSpecs(entries)).toThrow('the tensor "w"');
  }
});
