import { expect, test } from 'vitest';
import { parseJob } from '#core';
import { Roster } from '#server';
import { quorumError } from '../../../../server/src/coordination/faults.js';
import { allowsLowerQuorum, planJob } from './plan.js';
import { sampleParties } from './sampling.js';

const parties = Array.from({ length: 100 }, (_, i) => `p${i}`);
const sample = (job, round) => sampleParties({ parties, seed: 1, fraction: 0.07, ...job }, round).sampled;

test('a sample depends on the seed and the round, and not on the order of the roster', () => {
  expect(sample({}, 1)).toHaveLength(7);
  expect(sample({ parties: parties.toReversed() }, 1)).toEqual(sample({}, 1));
  expect(sample({}, 2)).not.toEqual(sample({}, 1));
  expect(sample({ seed: 2 }, 1)).not.toEqual(sample({}, 1));
});

test('every party is sampled about equally often', () => {
  const counts = new Map(parties.map((party) => [party, 0]));
  for (let round = 1; round <= 2000; round++)
    for (const party of sample({}, round)) counts.set(party, counts.get(party) + 1);
  expect(Math.min(...counts.values())).toBeGreaterThan(95);
  expect(Math.max(...counts.values())).toBeLessThan(185);
});

test('a sample is never smaller than the quorum', () => {
  expect(sample({ min_parties: 20 }, 1)).toHaveLength(20);
});

const PLAIN = { secure_aggregation: false };

test.each([
  [true, {}],
  [true, { ...PLAIN, min_parties: 2 }],
  [false, { min_parties: 2 }],
  [false, { parties: ['a', 'b'] }],
  [false, { ...PLAIN, parties: ['a'] }],
  [false, { ...PLAIN, search: { space: { 'optimizer.lr': [0.1] } } }],
  [false, { ...PLAIN, strategy: { name: 'krum', f: 0 } }],
  [false, { simulated: true }],
])('it is %s that a missed quorum suggests min_parties for %j', (suggests, { simulated = false, ...changes }) => {
  const job = parseJob({
    parties: ['a', 'b', 'c'],
    rounds: 1,
    nn_define: [{ layer: 'Linear', out_features: 1 }],
    loss: { loss_fn: 'MSELoss' },
    optimizer: { optimizer: 'SGD' },
    dataset: { name: 'array' },
    ...changes,
  });
  const mayNeedFewer = () => allowsLowerQuorum(planJob(job, []));
  const rules = new Roster(job, { everyoneComes: simulated, mayNeedFewer }).everyone();
  const question = { ...rules, label: 'The start', rejections: new Map([['a', { reason: 'it failed' }]]) };
  for (const cause of ['missing', 'rejected'])
    expect(quorumError(question, { cause, parties: ['a'] }).message.includes('min_parties')).toBe(suggests);
});
