import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { SILENT } from '#core';
import { scratch } from '../../../../test/support/scratch.js';
import { createRegistry } from '../built-ins.js';
import { numberGroups } from './groups.js';
import { holdOut } from './hold-out.js';
import { openData } from './open.js';
import { parsePartition } from './partition.js';

const jobWith = (share, seed = 1) => ({ seed, validation: { share }, dataset: { name: 'table' } });

/** The positions on each side, for rows of these groups. */
async function sidesOf(keys, job, { party = 'a', grouped = true } = {}) {
  const source = {
    rows: keys.length,
    ids: () => [...keys.keys()],
    groups: () => (grouped ? numberGroups(keys) : undefined),
  };
  const { train, validation } = await holdOut(source, job, party);
  return [train.ids(), validation.ids()];
}

function openTable(lines, settings, request) {
  const path = join(scratch(), 'rows.csv');
  writeFileSync(path, `${lines.join('\n')}\n`);
  const defaults = { path, labels: 'classes', purpose: 'train', log: SILENT };
  return openData({ name: 'table', group: 'patient', ...settings }, createRegistry(), { ...defaults, ...request });
}

test('every row is on one side, with its group, and the share is met within half a group', async () => {
  const keys = fc
    .array(fc.nat(30), { minLength: 2, maxLength: 200, size: 'max' })
    .filter((all) => new Set(all).size > 1);
  const property = fc.asyncProperty(keys, fc.integer({ min: 1, max: 99 }), fc.nat(), async (keys, percent, seed) => {
    const [train, held] = await sidesOf(keys, jobWith(percent / 100, seed));
    expect([...train, ...held].sort((a, b) => a - b)).toEqual([...keys.keys()]);
    const [trained, validated] = [train, held].map((rows) => new Set(rows.map((row) => keys[row])));
    expect([...trained].filter((key) => validated.has(key))).toEqual([]);
    const fewest = Math.min(trained.size, validated.size);
    expect(fewest).toBeGreaterThan(0);
    const largest = Math.max(...keys.map((key) => keys.filter((other) => other === key).length));
    if (fewest > 1)
      expect(Math.abs(held.length - (keys.length * percent) / 100)).toBeLessThanOrEqual(largest / 2 + 1e-9);
  });
  await fc.assert(property, { seed: 1 });
});

test('the draw follows the seed and the party, and appended rows move few of the earlier ones', async () => {
  const held = async (rows, seed, party) =>
    (await sidesOf(Array(rows).fill(0), jobWith(0.2, seed), { party, grouped: false }))[1];
  const first = await held(1000, 1, 'a');
  const inFirst = (rows) => rows.filter((row) => first.includes(row)).length;
  expect(first).toHaveLength(200);
  expect(await held(1000, 1, 'a')).toEqual(first);
  expect(inFirst(await held(1000, 2, 'a'))).toBeLessThan(70);
  expect(inFirst(await held(1000, 1, 'b'))).toBeLessThan(70);
  expect(inFirst(await held(1300, 1, 'a'))).toBeGreaterThan(180);
});

test('data that cannot be split is refused, and a data set may split itself', async () => {
  await expect(sidesOf([7], jobWith(0.5))).rejects.toThrow('it has only one row');
  await expect(sidesOf([7, 7, 7], jobWith(0.5))).rejects.toThrow('its 3 rows are all of one group');
  expect(await holdOut({ split: (share) => ({ share }) }, jobWith(0.3), 'a')).toEqual({ share: 0.3 });
});

test("a table's groups ignore case and a trailing .0, count in its fingerprint, and are no input", async () => {
  const table = (...patients) => ['x,Patient,y', ...patients.map((patient, i) => `${i},${patient},${i % 2}`)];
  const source = await openTable(table('Ab', '7', ' aB', '7.0', '70'), { id: 'patient' });
  expect([...source.groups()]).toEqual([0, 1, 0, 1, 2]);
  expect(source.description.columns.map(({ name }) => name)).toEqual(['x']);
  expect((await openTable(table(1, 2, 1, 2, 3))).fingerprint()).toBe(source.fingerprint());
  expect((await openTable(table(1, 2, 1, 3, 3))).fingerprint()).not.toBe(source.fingerprint());
  expect((await openTable(['x,y', '1,0'], {}, { purpose: 'evaluate' })).rows).toBe(1);

  await expect(openTable(table(1, '', ''))).rejects.toThrow(/is empty in 2 rows, first in row 2/);
  await expect(openTable(['x,y', '1,0'])).rejects.toThrow(/"patient".*dataset.group/);
  await expect(openTable(table(1), { features: ['patient'] })).rejects.toThrow('under both features and group');
});

test.each(['iid', 'dirichlet:0.5', 'labels:1'])('a simulation by %s deals each group to one party', async (rule) => {
  const lines = ['x,patient,y', ...Array.from({ length: 120 }, (_, i) => `${i},p${i % 20},${Number(i % 3 === 0)}`)];
  const partOf = (index, parties) =>
    openTable(lines, {}, { share: { partition: parsePartition(rule), parties, index, seed: 1 } });
  const parts = await Promise.all([0, 1, 2].map((index) => partOf(index, 3)));
  const patients = parts.flatMap((part) => [...new Set(part.groupNames())]);
  expect([patients.length, new Set(patients).size]).toEqual([20, 20]);
  expect(parts.reduce((rows, part) => rows + part.rows, 0)).toBe(120);
  await expect(partOf(0, 21)).rejects.toThrow('20 groups cannot be dealt to 21 parties');
});
