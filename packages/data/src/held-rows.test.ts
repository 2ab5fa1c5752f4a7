import { expect, test } from 'vitest';
import { HeldRows } from './held-rows.js';

const held = () => new HeldRows({ x: { dtype: 'float32', shape: [3, 2], data: Float32Array.of(1, 2, 3, 4, 5, 6) } });

test('lent rows stay whole while others are read or lent', async () => {
  const data = held();
  await data.lend(Uint32Array.of(0, 1, 2), async () => undefined);
  await data.lend(Uint32Array.of(2, 0), async ({ x }) => {
    data.read(Uint32Array.of(1));
    await data.lend(Uint32Array.of(1, 1), async (inner) => expect([...inner.x.data]).toEqual([3, 4, 3, 4]));
    expect([x.shape, [...x.data]]).toEqual([
      [2, 2],
      [5, 6, 1, 2],
    ]);
  });
});

test('a spread copy reads as the original does', () => {
  const copy = { ...held() };
  expect([copy.rows, [...copy.read(Uint32Array.of(1)).x.data]]).toEqual([3, [3, 4]]);
});
