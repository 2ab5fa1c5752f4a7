import { expect } from 'vitest';

/** Expects the same length, and every value within `tolerance`: absolute below 1, relative above. */
export function expectClose(actual, expected, tolerance = 1e-5, what = 'values') {
  expect(actual.length, `${what}: length`).toBe(expected.length);
  const far = Array.from(expected).findIndex(
    (value, i) => !(Math.abs(Number(actual[i]) - Number(value)) <= tolerance * Math.max(1, Math.abs(Number(value)))),
  );
  expect(far, `${what}[${far}] is ${actual[far]}, expected ${expected[far]}`).toBe(-1);
}
