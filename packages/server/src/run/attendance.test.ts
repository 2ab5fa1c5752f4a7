import { expect, test } from 'vitest';
import { Attendance } from './attendance.js';

const parties = Array.from({ length: 100 }, (_, i) => `p${i}`);
const sample = (job, round) =>
  new Attendance({ parties, seed: 1, fraction: 0.07, ...job }, false).sample(round).sampled;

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
