import { expect, test } from 'vitest';
import { floatTensor, zeros } from '../../core/src/tensor.js';
import { hasHistograms, histogramsOf } from './histogram.js';

const total = ({ counts }) => counts.reduce((sum, count) => sum + count);

test('counts finite values only, and leaves out what has none', () => {
  const histograms = histogramsOf(
    new Map([
      ['spread', floatTensor([0, 3, 1.55, NaN, Infinity], [5])],
      ['constant', floatTensor([2, 2], [2])],
      ['diverged', floatTensor([NaN], [1])],
      ['counter', zeros('int64', [])],
    ]),
  );
  expect(Object.keys(histograms)).toEqual(['spread', 'constant']);
  expect(histograms.spread.counts.flatMap((count, bucket) => (count ? [bucket] : []))).toEqual([0, 15, 29]);
  expect(histograms.constant).toEqual({ min: 2, max: 2, sum: 4, squares: 8, counts: [2] });
});

test.each([
  ['column', (index) => index % 1024],
  ['row', (index) => index >> 10],
])("a large tensor's sample favours no %s", (_, valueAt) => {
  const tensor = zeros('float32', [1024, 1024]);
  for (let index = 0; index < 2 ** 20; index++) tensor.data[index] = valueAt(index);
  const { large } = histogramsOf(new Map([['large', tensor]]));
  expect(total(large)).toBe(2 ** 20);
  for (const count of large.counts) expect(Math.abs((count * 30) / 2 ** 20 - 1)).toBeLessThan(0.06);
});

test('histograms thin out as a run grows', () => {
  const upTo = (rounds) => Array.from({ length: rounds }, (_, index) => index + 1).filter(hasHistograms).length;
  expect([upTo(64), upTo(128), upTo(65_536)]).toEqual([64, 96, 384]);
});
