import fc from 'fast-check';
import { readdirSync } from 'node:fs';
import { expect, test } from 'vitest';
import { bytesOf, floatTensor, Random, specsOf } from '#core';
import { scratch } from '../../../../../../test/support/scratch.js';
import { weightedSum } from '../../../../../server/src/uploads/sums.js';
import { UploadStore } from '../../../../../server/src/uploads/upload-store.js';

function upload(store, tensors, chunk) {
  const target = store.begin(specsOf(tensors));
  const bytes = Buffer.concat([...tensors.values()].map(bytesOf));
  for (let from = 0; from < bytes.length; from += chunk) target.write(bytes.subarray(from, from + chunk));
  return target;
}

test('a mean is the float64 one, rounded once, wherever the uploads wait and however they were cut', async () => {
  const folder = scratch();
  const cases = fc.record({
    size: fc.constantFrom(1, 7, 32_768, 70_001),
    chunk: fc.constantFrom(1021, 65_536, 1 << 20),
    budget: fc.constantFrom(0, 300_000, 1 << 30),
    shares: fc.array(fc.integer({ min: 1, max: 1e7 }), { minLength: 1, maxLength: 4 }),
  });
  await fc.assert(
    fc.asyncProperty(cases, async ({ size, chunk, budget, shares }) => {
      const store = new UploadStore(folder, budget);
      const random = new Random(size, chunk);
      const values = shares.map(() => new Float32Array(size).map(() => random.uniform(-1, 1)));
      const uploads = values.map((data) => {
        const odd = { dtype: 'uint8', shape: [3], data: Uint8Array.of(1, 2, 3) };
        return upload(store, new Map(Object.entries({ odd, w: floatTensor(data) })), chunk);
      });
      const terms = uploads.map((held, i) => ({ factor: shares[i], read: held.read.bind(held) }));
      const total = shares.reduce((a, b) => a + b);
      const mean = await weightedSum({ name: 'w', dtype: 'float32', shape: [size] }, terms, total);
      const expected = values[0].map((_, i) => values.reduce((sum, data, p) => sum + shares[p] * data[i], 0) / total);
      expect(Buffer.compare(bytesOf(mean), bytesOf(floatTensor(expected)))).toBe(0);
      expect(readdirSync(folder)).toEqual([]);
      store.close();
    }),
    { seed: 1, numRuns: 30 },
  );
});

test('counters stay whole numbers', async () => {
  const term = (count, factor) => ({ factor, read: () => ({ dtype: 'int64', data: BigInt64Array.of(count) }) });
  const mean = await weightedSum({ name: 'n', dtype: 'int64', shape: [] }, [term(3n, 1), term(10n, 2)], 3);
  expect(mean.data).toEqual(BigInt64Array.of(8n));
});

test.each([0, 1 << 30])('NaN and infinities are found in any position, with %i bytes of memory', (budget) => {
  const store = new UploadStore(scratch(), budget);
  for (const [position, value] of [
    [0, NaN],
    [65_536, Infinity],
    [69_999, -Infinity],
  ]) {
    const data = new Float32Array(70_000).fill(3.4e38);
    const tensors = new Map(Object.entries({ sound: floatTensor(data), bad: floatTensor(data.with(position, value)) }));
    const held = upload(store, tensors, 1021);
    expect(held.notFinite).toBe('bad');
    held.release();
  }
  store.close();
});
