// What holds for every built-in strategy. test/algorithms.test.ts adds stopping and resuming.
import { describe, expect, test } from 'vitest';
import { Random, specsOf } from '#core';
import { expectClose } from '../../../../../test/support/close.js';
import { STRATEGIES } from './built-ins.js';
import { bench, MIXED_NET, randomWeights } from './testing/round.js';

describe.each(STRATEGIES.map(({ name }) => name))('%s', (name) => {
  const open = () => bench({ name }, { net: MIXED_NET });
  const { model, merge } = open();
  const start = { weights: randomWeights(model, 'start') };
  const partiesIn = (round) =>
    Array.from({ length: 7 }, (_, i) => ({ weights: randomWeights(model, round, i), rows: 10 + 7 * i }));
  const allSend = (weights) => partiesIn(0).map(({ rows }) => ({ rows, weights }));

  test('parties that change nothing leave the model as it is', async () => {
    const first = await merge(start, allSend(start.weights));
    expect(first.weights).toEqual(start.weights);
    expect((await merge(first, allSend(start.weights))).weights).toEqual(start.weights);
  });

  test('equal updates move each parameter their way, and set statistics and counters outright', async () => {
    const agreed = randomWeights(model, 'agreed');
    const { weights } = await merge(start, allSend(agreed));
    for (const { name, role } of model.shared) {
      const way = (to) => to.get(name).data.map((value, i) => Math.sign(value - start.weights.get(name).data[i]));
      if (role === 'parameter') expect(way(weights)).toEqual(way(agreed));
      else expect(weights.get(name)).toEqual(agreed.get(name));
    }
  });

  test('keeps every type and shape, and leaves frozen and personal layers alone', async () => {
    const { weights } = await merge(start, partiesIn(1));
    expect(specsOf(weights)).toEqual(specsOf(start.weights));
    for (const name of ['0.weight', '3.weight']) expect(weights.get(name)).toBe(start.weights.get(name));
  });

  test.each([1, 2, 3])('does not depend on the order of the parties (%i)', async (seed) => {
    const sent = partiesIn(seed);
    const shuffled = Array.from(new Random(seed).permutation(sent.length), (i) => sent[i]);
    const [a, b] = [await merge(start, sent), await merge(start, shuffled)];
    for (const [name, { data }] of a.weights) expectClose(b.weights.get(name).data, data, 2e-7, name);
  });

  test('changes nothing that it is given, and remembers nothing but its state', async () => {
    const given = [await merge(start, partiesIn(1)), partiesIn(2)];
    const copy = structuredClone(given);
    const second = await merge(...given);
    expect(given).toEqual(copy);
    expect(await open().merge(...copy)).toEqual(second);
  });

  test('refuses a setting that it does not have', () => {
    expect(() => bench({ name, speed: 1 })).toThrow(/strategy: unknown key "speed"/);
  });
});
