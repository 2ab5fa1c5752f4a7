import { expect, test } from 'vitest';
import { backoffMs } from './backoff.js';

test('pauses grow from the first to the longest, and stay there', () => {
  const pauses = [1, 2, 3, 4, 5000].map((failures) => backoffMs(failures, { firstMs: 100, longestMs: 500 }));
  expect(pauses).toEqual([100, 200, 400, 500, 500]);
  expect(backoffMs(3, { firstMs: 100, longestMs: 500, factor: 1.5 })).toBe(225);
});
