import { z } from 'zod';
import { BUILT_IN, type TensorSpec } from '#core';
import { meanOfMiddle } from './middle.js';
import { unweighted } from './settings.js';
import { defineStrategy, type SingleUpdate } from './strategy.js';
import { windowsOf } from './windows.js';

/**
 * Krum (Blanchard et al. 2017) takes the update that lies closest to its neighbours, and so withstands `f` bad parties.
 * With `m` above 1 it is Multi-Krum: the mean of the `m` closest.
 */
export const krum = defineStrategy({
  name: 'krum',
  version: BUILT_IN,
  settings: z.strictObject({
    f: z
      .int()
      .min(0)
      .default(1)
      .describe('How many bad parties it withstands. A round needs 2f + 3 parties, and m + f.'),
    m: z.int().min(1).default(1).describe('How many updates are averaged. Above 1 it is Multi-Krum.'),
    weighted: unweighted,
  }),
  needs: ['single-updates'],
  fewestParties: ({ f, m }) =>
    m > f + 3
      ? { count: m + f, reason: `to keep m = ${m} and leave out f = ${f}` }
      : { count: 2 * f + 3, reason: `to withstand f = ${f} (2f + 3)` },
  create({ model, settings: { f, m } }) {
    // Running statistics are compared too, or a party could be chosen for its parameters and poison through them.
    const compared = model.shared.filter(({ role }) => role !== 'counter');
    // Counters follow a party's size, not its honesty, so they are not compared and take the median.
    const counters = model.shared.filter(({ role }) => role === 'counter');
    return {
      async aggregate({ updates }) {
        const singles = updates.singles();
        const scores = (await squaredDistances(singles, compared)).map((row) => score(row, singles.length - f - 2));
        // The sort is stable, so a tie goes to the first by name.
        const best = [...scores.keys()].sort((a, b) => scores[a]! - scores[b]!).slice(0, m);
        const chosen = best.map((party) => singles[party]!);
        return {
          weights: new Map([...(await meanOfMiddle(chosen, compared, 0)), ...(await meanOfMiddle(singles, counters))]),
        };
      },
    };
  },
});

/** The smallest distance in a row is the party's own 0. */
function score(distances: Float64Array, neighbours: number): number {
  return distances
    .toSorted()
    .subarray(1, 1 + neighbours)
    .reduce((sum, distance) => sum + distance);
}

async function squaredDistances(
  singles: readonly SingleUpdate[],
  specs: readonly TensorSpec[],
): Promise<Float64Array[]> {
  const table = singles.map(() => new Float64Array(singles.length));
  for (const spec of specs) {
    for await (const { byParty } of windowsOf(singles, spec)) {
      for (const [a, row] of table.entries()) {
        for (let b = 0; b < a; b++) table[b]![a] = row[b]! += squaredDistance(byParty[a]!, byParty[b]!);
      }
    }
  }
  return table;
}

function squaredDistance(a: Float64Array, b: Float64Array): number {
  let sum = 0;
  for (let i = 0; i < a.length; i++) {
    const gap = a[i]! - b[i]!;
    sum += gap * gap;
  }
  return sum;
}
