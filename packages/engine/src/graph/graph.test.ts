import fc from 'fast-check';
import { expect, test } from 'vitest';
import { floatTensor, Random, sizeOf } from '#core';
import { expectClose } from '../../../../test/support/close.js';
import { compute, pattern, runtime } from '../testing/compute.js';
import { concat } from './functions.js';
import { Graph } from './graph.js';
import { range } from './shapes.js';

const indexOf = (flat, shape) => shape.map((length, axis) => Math.floor(flat / sizeOf(shape.slice(axis + 1))) % length);
const at = ({ shape, data }, index) => data[index.reduce((flat, position, axis) => flat * shape[axis] + position, 0)];
const tabulate = (shape, value) =>
  floatTensor(
    range(sizeOf(shape)).map((flat) => value(indexOf(flat, shape))),
    shape,
  );

/** Each gives a random operation twice: on a value, and number by number. */
const MOVES = [
  (x, t, random) => {
    const axes = [...random.permutation(t.shape.length)];
    return [
      x.permute(axes),
      tabulate(
        axes.map((axis) => t.shape[axis]),
        (index) =>
          at(
            t,
            axes.map((_, axis) => index[axes.indexOf(axis)]),
          ),
      ),
    ];
  },
  (x, t, random) => {
    const shape = [];
    for (let rest = t.data.length; rest > 1 || shape.length === 0; rest /= shape.at(-1)) {
      const divisors = range(rest + 1).filter((n) => rest % n === 0);
      shape.push(shape.length < 4 ? divisors[random.below(divisors.length)] : rest);
    }
    return [x.reshape(shape), { ...t, shape }];
  },
  (x, t, _, axis) => [
    x.sum(axis, true),
    tabulate(t.shape.with(axis, 1), (index) =>
      range(t.shape[axis]).reduce((sum, i) => sum + at(t, index.with(axis, i)), 0),
    ),
  ],
  (x, t, _, axis) => [x.unsqueeze(axis).sum(axis).mul(-2), tabulate(t.shape, (index) => -2 * at(t, index))],
  (x, t, random, axis) => {
    const start = random.below(t.shape[axis]);
    return [
      x.slice(axis, start, t.shape[axis]),
      tabulate(t.shape.with(axis, t.shape[axis] - start), (index) => at(t, index.with(axis, index[axis] + start))),
    ];
  },
  (x, t, _, axis) => [
    concat([x, x.laidOut().neg()], axis),
    tabulate(
      t.shape.with(axis, 2 * t.shape[axis]),
      (index) => (index[axis] < t.shape[axis] ? 1 : -1) * at(t, index.with(axis, index[axis] % t.shape[axis])),
    ),
  ],
  (x, t, _, axis) => {
    const other = pattern(t.shape.slice(axis).with(-1, 1), 5);
    return [
      x.graph.constant(other).expand(t.shape).sub(x),
      tabulate(t.shape, (index) => at(other, index.slice(axis).with(-1, 0)) - at(t, index)),
    ];
  },
];

test('whatever the layout and the rewrites, a chain of operations gives what plain loops give', async () => {
  const shapes = fc.array(fc.integer({ min: 1, max: 4 }), { minLength: 1, maxLength: 4 });
  const property = fc.asyncProperty(shapes, fc.nat(), async (shape, seed) => {
    const random = new Random(seed);
    const input = pattern(shape, 0);
    const start = new Graph().input('x', shape);
    let [x, expected] = [start, input];
    for (let i = 0; i < 6; i++) {
      [x, expected] = MOVES[random.below(MOVES.length + 3) % MOVES.length](
        x,
        expected,
        random,
        random.below(x.shape.length),
      );
    }
    const { y } = await compute({ y: x }, { x: input });
    expect(y.shape).toEqual(expected.shape);
    expectClose(y.data, expected.data);

    const loop = await runtime.compileLoop({ carried: new Map(), sliced: [start], outputs: new Map([['y', x]]) });
    const twice = await loop.run(new Map([['x', floatTensor([...input.data, ...input.data], [2, ...shape])]]));
    await loop.release();
    expectClose(twice.get('y').data, [...expected.data, ...expected.data]);
  });
  await fc.assert(property, { seed: 1, numRuns: 150 });
});

test('whole numbers refuse an operand that they would cut off', () => {
  const graph = new Graph();
  const [labels, counter] = [graph.input('y', [4], 'int32'), graph.input('n', [], 'int64')];
  for (const misuse of [() => labels.mean(), () => labels.less(0.5), () => counter.mul(0.1)])
    expect(misuse).toThrow(/cannot hold the number 0\.\d+\. Cast the value to float32/);
  expect(labels.greater(-1).dtype).toBe('float32');
});
