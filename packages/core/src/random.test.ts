import { expect, test } from 'vitest';
import { Random } from './random.js';

const draw = (length, next) => Array.from({ length }, next);
const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;

// A resumed run must draw what the first one drew. These come from a separate xoshiro128** in Python.
test('the numbers for given labels never change', () => {
  const random = new Random(100, 'north', 1);
  expect(draw(4, () => random.uint32())).toEqual([1693756425, 2386187707, 1849936265, 1506378893]);
});

test('a derived generator depends on its labels alone', () => {
  const used = new Random(1);
  used.normal();
  expect(used.derive('a').uint32()).toBe(new Random(1, 'a').uint32());
  expect(new Random('a', 'b').uint32()).not.toBe(new Random('ab').uint32());
});

test('draws have the asked range, mean and deviation', () => {
  const random = new Random(2);
  const uniform = draw(20_000, () => random.uniform(-1, 3));
  expect([Math.min(...uniform), mean(uniform), Math.max(...uniform)]).toEqual(
    [-1, 1, 3].map((x) => expect.closeTo(x, 1)),
  );
  const normal = draw(20_000, () => random.normal(5, 2));
  expect(mean(normal)).toBeCloseTo(5, 1);
  expect(Math.sqrt(mean(normal.map((value) => (value - 5) ** 2)))).toBeCloseTo(2, 1);
});

test('every permutation is as likely as the others', () => {
  const random = new Random(3);
  const orders = draw(6000, () => random.permutation(3).join(''));
  for (const order of ['012', '021', '102', '120', '201', '210']) {
    expect(Math.abs(orders.filter((drawn) => drawn === order).length - 1000)).toBeLessThan(120);
  }
});
