import { expect, test } from 'vitest';
import { refuseFederationInside } from './federation.js';

test.each([
  ['run', 'run'],
  ['run', 'run/keys'],
  ['run', 'run/..keys'],
  ['.', undefined],
])('the run folder %s may not hold the federation %s', (out, federation) => {
  expect(() => refuseFederationInside(out, { federation })).toThrow(/lies inside the run folder/);
});

test.each([
  ['run', undefined],
  ['run', 'run-keys'],
  ['keys/run', 'keys'],
])('the run folder %s may lie beside or below the federation %s', (out, federation) => {
  expect(() => refuseFederationInside(out, { federation })).not.toThrow();
});
