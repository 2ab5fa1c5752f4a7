import { expect, test } from 'vitest';
import { Random } from '../../../core/src/random.js';
import { Compressor } from './compression.js';

const random = new Random('compression');
const noise = (length, scale) => new Float32Array(length).map(() => random.normal(0, scale));
const largest = (values) => values.reduce((most, value) => Math.max(most, Math.abs(value)), 0);

test.each([
  ['fp16', 2 ** -11],
  ['int8', 1 / 250],
])('%s comes within its step of the largest change, at any magnitude', (kind, step) => {
  const compressor = new Compressor(kind);
  for (const scale of [1e-20, 1e-3, 1e20]) {
    const [base, weights] = [new Float32Array(2500), noise(2500, scale)];
    const { codes, scales } = compressor.compress(weights, base);
    const error = compressor.expand(codes.data, scales.data, base).data.map((value, i) => value - weights[i]);
    expect(largest(error)).toBeLessThanOrEqual(step * largest(weights));
    expect(largest(error)).toBeGreaterThan(0);
  }
});

test('error feedback delivers a change that is too small for one round', () => {
  const compressor = new Compressor('int8');
  const [base, weights] = [new Float32Array(2), Float32Array.of(1, 0.001)];
  let [owed, delivered] = [undefined, 0];
  for (let round = 0; round < 1000; round++) {
    const { codes, scales, residual } = compressor.compress(weights, base, owed);
    delivered += compressor.expand(codes.data, scales.data, base).data[1];
    owed = residual;
  }
  expect(delivered).toBeCloseTo(1, 2);
});

test('weights that did not move come back exactly', () => {
  const [compressor, base] = [new Compressor('fp16'), noise(10, 1)];
  const { codes, scales } = compressor.compress(base, base);
  expect(compressor.expand(codes.data, scales.data, base).data).toEqual(base);
});
