import fc from 'fast-check';
import { expect, test } from 'vitest';
import { bytesOf, floatsOf, floatTensor, isFiniteTensor, tensorFromBytes, zeros } from './tensor.js';

test('bytes at any offset become a tensor, and aligned ones are not copied', () => {
  const tensor = floatTensor([1, 2], [2, 1]);
  for (const offset of [0, 1, 4]) {
    const bytes = Buffer.alloc(offset + 8).subarray(offset);
    bytes.set(bytesOf(tensor));
    const read = tensorFromBytes('float32', [2, 1], bytes);
    expect(read).toEqual(tensor);
    expect(read.data.buffer === bytes.buffer).toBe(offset % 4 === 0);
  }
});

test('values must fill the shape, and a lookup must find floats', () => {
  expect(() => floatTensor([1, 2], [3])).toThrow('2 values do not fill [3]');
  expect(() => tensorFromBytes('int64', [], new Uint8Array(4))).toThrow('4 bytes do not fill int64 []');
  expect(() => floatsOf(new Map([['n', zeros('int32', [1])]]), 'n')).toThrow('no float32 tensor named n');
});

test('the quick test for NaN and infinity agrees with the plain one', () => {
  const property = fc.property(fc.float32Array({ maxLength: 4 }), (data) => {
    expect(isFiniteTensor(floatTensor(data))).toBe(data.every(Number.isFinite));
  });
  const examples = [NaN, -Infinity, 3.4028234e38, -3.4028234e38].map((value) => [Float32Array.of(1, value)]);
  fc.assert(property, { seed: 1, numRuns: 300, examples });
});
