import { describe, expect, test } from 'vitest';
import { Accountant, noiseFor } from './accountant.js';
import { SecretStream } from './secret-stream.js';

const epsilonOf = (rate, noise, steps, delta = 1e-5) => new Accountant([{ rate, noise, steps }]).epsilon(delta);
const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;

describe('the accountant', () => {
  test.each([
    ['Opacus', 0.04, 1.5, 2250, 1e-5, '7.32911'],
    ['TensorFlow Privacy', 0.0025, 1.3, 6000, 1e-5, '0.724223'],
    ['TensorFlow Privacy', 0.001, 1, 30_000, 1e-7, '1.415499'],
  ])('gives the value that %s publishes for the rate %d', (_, rate, noise, steps, delta, published) => {
    expect(epsilonOf(rate, noise, steps, delta).toFixed(published.length - 2)).toBe(published);
  });

  test.each([0.05, 1, 30])('matches the closed form without sampling, at noise %d', (noise) => {
    const at = (order) => order / (2 * noise ** 2) + Math.log1p(-1 / order) - Math.log(1e-5 * order) / (order - 1);
    const best = { 0.05: 1.2, 1: 5.4, 30: 128 }[noise];
    expect(epsilonOf(1, noise, 1)).toBeCloseTo(at(best), 9);
  });

  test('composes unlike steps, and can look ahead without spending', () => {
    const [first, second] = [
      { rate: 0.1, noise: 1, steps: 50 },
      { rate: 0.02, noise: 0.7, steps: 80 },
    ];
    const accountant = new Accountant([first]);
    const [alone, both] = [accountant.epsilon(1e-5), accountant.epsilon(1e-5, second)];
    expect(accountant.epsilon(1e-5)).toBe(alone);
    expect(both).toBeGreaterThan(alone);
    expect(both).toBeLessThan(alone + new Accountant([second]).epsilon(1e-5));
    expect(new Accountant([second, first]).epsilon(1e-5)).toBeCloseTo(both, 12);
    expect(new Accountant().epsilon(1e-5)).toBe(0);
  });

  test.each([0.1, 3, 50])('finds the least noise for epsilon %d', (epsilon) => {
    const noise = noiseFor({ epsilon, delta: 1e-5, rate: 0.03, steps: 1000 });
    expect(epsilonOf(0.03, noise, 1000)).toBeLessThanOrEqual(epsilon);
    expect(epsilonOf(0.03, noise * 0.998, 1000)).toBeGreaterThan(epsilon);
  });

  test('refuses a target that no noise reaches', () => {
    expect(() => noiseFor({ epsilon: 1e-4, delta: 1e-5, rate: 1, steps: 10 })).toThrow(/privacy.epsilon: no noise/);
  });
});

describe('a secret stream', () => {
  const streamOf = (byte, use = 'test') => new SecretStream(new Uint8Array(32).fill(byte), use);

  test('repeats for one key and use only', () => {
    const draw = (stream) => stream.sample(1000, 0.1);
    expect(draw(streamOf(1))).toEqual(draw(streamOf(1)));
    expect(draw(streamOf(1))).not.toEqual(draw(streamOf(2)));
    expect(draw(streamOf(1))).not.toEqual(draw(streamOf(1, 'other')));
  });

  test('takes each row independently at the rate', () => {
    const stream = streamOf(3);
    const samples = Array.from({ length: 20_000 }, () => stream.sample(10, 0.3));
    for (let row = 0; row < 10; row++)
      expect(Math.abs(mean(samples.map((taken) => +taken.includes(row))) - 0.3)).toBeLessThan(0.012);
    expect(mean(samples.map(({ length }) => (length - 3) ** 2))).toBeCloseTo(10 * 0.3 * 0.7, 1);
    expect(stream.sample(4, 1)).toEqual(Uint32Array.of(0, 1, 2, 3));
  });

  test('adds independent Gaussian noise of the given deviation to every value', () => {
    const values = new Float32Array(200_001).fill(5);
    streamOf(4).addNoise(values, 3);
    const z = Array.from(values, (value) => (value - 5) / 3);
    expect(Math.abs(mean(z))).toBeLessThan(0.01);
    expect(Math.abs(mean(z.map((value) => value ** 2)) - 1)).toBeLessThan(0.012);
    expect(Math.abs(mean(z.map((value) => value ** 4)) - 3)).toBeLessThan(0.1);
    expect(Math.abs(mean(z.slice(1).map((value, i) => value * z[i])))).toBeLessThan(0.01);
    expect(z.at(-1)).not.toBe(0);
  });
});
