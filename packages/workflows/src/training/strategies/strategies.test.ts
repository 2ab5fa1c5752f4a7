import fc from 'fast-check';
import { describe, expect, test } from 'vitest';
import { floatsOf, floatTensor } from '#core';
import { expectClose } from '../../../../../test/support/close.js';
import { bare, bench, MIXED_NET, plan, randomWeights } from './testing/round.js';

/** One round on the bare net, from zero. Each party sends a list of values. */
async function mergeOf(strategy, sent, options = {}) {
  const inputs = sent[0].length;
  const { merge } = bench(strategy, { inputs, parties: sent.length, ...options });
  const updates = sent.map((values, i) => ({ weights: bare(values), rows: 1 + 100 * i }));
  return floatsOf((await merge({ weights: bare(new Float32Array(inputs)) }, updates)).weights, '0.weight');
}

describe('a server optimizer', () => {
  // The mean lies 3 above the model in round 1, and 1 below it in round 2. So m is 1.5, then 0.25; v starts at 1.
  const adaptive = { lr: 2, betas: [0.5, 0.75], tau: 1 };
  const steps = (v1, v2) => [3 / (Math.sqrt(v1) + 1), 0.5 / (Math.sqrt(v2) + 1)];
  test.each([
    ['fedavgm', { lr: 2, momentum: 0.5 }, [6, 1]],
    ['fedadam', adaptive, steps(3, 2.5)],
    ['fedyogi', adaptive, steps(3.25, 3)],
    ['fedadagrad', adaptive, steps(10, 11)],
  ])('%s takes the steps of its paper, in every window', async (name, settings, expected) => {
    const inputs = 70_000;
    const all = (value) => bare(new Float32Array(inputs).fill(value));
    const { merge } = bench({ name, ...settings }, { inputs });
    let [position, value] = [{ weights: all(0) }, 0];
    for (const [round, d] of [3, -1].entries()) {
      position = await merge(position, [
        { weights: all(value + d - 3), rows: 1 },
        { weights: all(value + d + 1), rows: 3 },
      ]);
      value += expected[round];
      expectClose(floatsOf(position.weights, '0.weight'), floatsOf(all(value), '0.weight'), 1e-6);
    }
  });
});

describe('the robust strategies', () => {
  const value = fc.oneof(fc.integer({ min: -2, max: 2 }), fc.integer({ min: -1e6, max: 1e6 }));
  const columns = fc.array(value, { minLength: 1, maxLength: 40 });

  test('median and trimmed_mean equal sorting, ties included', () =>
    fc.assert(
      fc.asyncProperty(columns, fc.nat(), async (column, pick) => {
        const [n, sorted, sent] = [column.length, column.toSorted((a, b) => a - b), column.map((one) => [one])];
        expectClose(await mergeOf({ name: 'median' }, sent), [(sorted[(n - 1) >> 1] + sorted[n >> 1]) / 2], 0);
        const cut = pick % Math.ceil(n / 2);
        const mean = sorted.slice(cut, n - cut).reduce((a, b) => a + b) / (n - 2 * cut);
        expectClose(await mergeOf({ name: 'trimmed_mean', trim: cut / n }, sent), [mean], 1e-7);
      }),
      { seed: 6, numRuns: 150 },
    ));

  test('krum scores by the n - f - 2 nearest, and Multi-Krum takes the plain mean of the best', async () => {
    // With two neighbours the scores are 10, 5, 13, 65 and far more. With three, 3 would win.
    const sent = [[0], [1], [3], [8], [3e38]];
    expectClose(await mergeOf({ name: 'krum' }, sent), [1]);
    expectClose(await mergeOf({ name: 'krum', m: 2 }, sent), [0.5]);
    expectClose(await mergeOf({ name: 'krum', m: 4 }, sent), [3]);
    expectClose(await mergeOf({ name: 'krum', f: 0 }, sent), [3]);
  });

  describe.each([{ name: 'median' }, { name: 'trimmed_mean' }, { name: 'krum', m: 2 }])('$name', (strategy) => {
    test.each(['1.weight', '2.running_var', '2.num_batches_tracked'])('withstands poison in %s', async (name) => {
      const { model, merge } = bench(strategy, { net: MIXED_NET });
      const honest = randomWeights(model, 'honest');
      const { dtype, shape, data } = honest.get(name);
      const poison =
        dtype === 'int64'
          ? { dtype, shape, data: BigInt64Array.of(-(2n ** 62n)) }
          : floatTensor(
              data.map(() => -3e38),
              shape,
            );
      const sent = [
        { weights: new Map([...honest, [name, poison]]), rows: 1e9 },
        ...Array(4).fill({ weights: honest }),
      ];
      const { weights } = await merge({ weights: randomWeights(model, 'start') }, sent);
      expect(weights.get(name)).toEqual(honest.get(name));
    });

    test('reads a large tensor in small pieces, and lets the event loop turn', async () => {
      const ramp = new Float32Array(200_001).map((_, i) => i);
      const sent = [-1e5, -1, 0, 0, 0, 1, 1e5].map((shift) => ramp.map((one) => one + shift));
      let [pending, most] = [0, 0];
      const onRead = (length) => {
        if (pending === 0) setImmediate(() => (pending = 0));
        most = Math.max(most, (pending += length));
      };
      expectClose(await mergeOf(strategy, sent, { onRead }), ramp, 0);
      expect(most).toBeLessThan(600_000);
    });
  });
});

test.each([
  [{ name: 'krum' }, { parties: 4 }, /needs 5 parties in each round to withstand f = 1 .*the job has 4/],
  [{ name: 'krum', m: 7 }, {}, /needs 8 parties in each round to keep m = 7/],
  [{ name: 'krum', f: 2 }, { min_parties: 6 }, /needs 7 parties .*min_parties allows 6. Raise min_parties/],
  [{ name: 'krum' }, { fraction: 0.5 }, /needs 5 parties .*fraction samples 4/],
  [{ name: 'trimmed_mean', trim: 0.5 }, {}, /strategy.trim: must be below 0.5/],
  [{ name: 'median', weighted: true }, {}, /strategy.weighted: must be false/],
  [{ name: 'median' }, { secure_aggregation: true }, /set secure_aggregation: false/],
  [{ name: 'fedadam', betas: [0.9] }, {}, /strategy.betas.*: .*(two numbers|missing)/],
  [{ name: 'fedyogi', betas: [0.9, 1] }, {}, /strategy.betas\[1\]: must be below 1/],
])('%j with %j is refused up front', (strategy, changes, message) => {
  expect(() => plan(strategy, changes)).toThrow(message);
});

test('a round with too few updates is refused', async () => {
  await expect(mergeOf({ name: 'krum' }, [[1], [2], [3]], { parties: 5 })).rejects.toThrow(/but round 1 has 3/);
});
