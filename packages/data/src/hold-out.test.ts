import fc from 'fast-check';
import sharp from 'sharp';
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Registry, SILENT } from '#core';
import { scratch } from '../../../test/support/scratch.js';
import { arrayContents } from './array/contents.js';
import { DATA_PLUGINS } from './built-ins.js';
import { numberGroups } from './groups.js';
import { holdOut } from './hold-out.js';
import { openData } from './open.js';
import { parsePartition } from './partition.js';

const jobWith = (share, seed = 1) => ({ seed, validation: { share }, dataset: { name: 'table' } });

/** The positions on each side, for rows of this content, or of these groups. */
async function sidesOf(keys, job, { grouped = false, party = 'a' } = {}) {
  const names = keys.map(String);
  const source = {
    rows: keys.length,
    ids: () => [...keys.keys()],
    contents: () => names,
    ...(grouped && { groupNames: () => names, groups: () => numberGroups(keys) }),
  };
  const { train, validation } = await holdOut(source, job, { party });
  return [train.ids(), validation.ids()];
}

const upTo = (count) => [...Array(count).keys()];

function openTable(lines, settings, request) {
  const path = join(scratch(), 'rows.csv');
  writeFileSync(path, `${lines.join('\n')}\n`);
  const defaults = { path, labels: 'classes', purpose: 'train', log: SILENT };
  return openData({ name: 'table', group: 'patient', ...settings }, new Registry(DATA_PLUGINS), {
    ...defaults,
    ...request,
  });
}

test.each([true, false])('one more row, in any order, moves no other across (groups: %s)', async (grouped) => {
  const keys = fc.array(fc.nat(8), { maxLength: 200, size: 'max' }).map((some) => [...some, ...upTo(40)]);
  const property = fc.asyncProperty(keys, fc.nat(60), fc.nat(), async (keys, added, seed) => {
    const keysOn = async (all) =>
      (await sidesOf(all, jobWith(0.4, seed), { grouped })).map((rows) => rows.map((row) => all[row]).sort());
    const [train, held] = await keysOn(keys);
    const withAdded = (side) => [...side, added].sort();
    expect([
      [withAdded(train), held],
      [train, withAdded(held)],
    ]).toContainEqual(await keysOn([added, ...keys.toReversed()]));
    const together = (key) => grouped || keys.filter((other) => other === key).length <= 10;
    expect(held.filter((key) => train.includes(key) && together(key))).toEqual([]);
  });
  await fc.assert(property, { seed: 1 });
});

test('the draw meets the share and follows the seed alone, even where most rows are equal', async () => {
  const held = async (keys, seed, party) => (await sidesOf(keys, jobWith(0.2, seed), { party }))[1];
  const first = await held(upTo(5000), 1, 'a');
  expect(first.length / 5000).toBeCloseTo(0.2, 1.4);
  expect(await held(upTo(5000), 1, 'b')).toEqual(first);
  expect((await held(upTo(5000), 2, 'a')).filter((row) => first.includes(row)).length).toBeLessThan(260);
  const twoKinds = await held(
    upTo(10_000).map((row) => row % 2),
    1,
    'a',
  );
  for (const kind of [0, 1]) expect(twoKinds.filter((row) => row % 2 === kind).length / 5000).toBeCloseTo(0.2, 1);
});

test('a side may come out empty, which only training cannot do with', async () => {
  expect(await sidesOf([7, 8], jobWith(1e-6))).toEqual([[0, 1], []]);
  await expect(sidesOf([7, 8], jobWith(1 - 1e-6))).rejects.toThrow(
    'nothing to train on: it holds out all of its 2 rows',
  );
});

test('a data set may split itself or go by position, but not under privacy', async () => {
  const own = { split: (share) => ({ share }), contents: () => [] };
  expect(await holdOut(own, jobWith(0.3), { party: 'a' })).toEqual({ share: 0.3 });
  for (const source of [own, { rows: 50 }, { rows: 2, groups: () => [0, 1], contents: () => [] }]) {
    const refused = holdOut(source, { ...jobWith(0.3), privacy: {} }, { party: 'a' });
    await expect(refused).rejects.toThrow('one added row could move others across');
  }
});

async function heldRows(source) {
  const { validation } = await holdOut(
    { rows: source.rows, ids: () => upTo(source.rows), contents: () => source.contents() },
    jobWith(0.5),
    { party: 'a' },
  );
  expect(validation.rows).toBeGreaterThan(3);
  return validation.ids();
}

test("a table's sides do not depend on how it is saved, nor on its other rows", async () => {
  const rows = upTo(40).map((i) => [i % 7 ? i / 4 : '', ['red', 'blue', 'green'][i % 3], i % 2]);
  const open = (lines) => openTable(lines, { group: undefined, label: 'y' });
  const plain = await heldRows(await open(['x,colour,y', ...rows.map(String)]));
  const respelt = rows.map(([x, colour, y]) =>
    `${y}.0;${colour.toUpperCase()};${String(x).replace('.', ',')}`.replace('.', ','),
  );
  const other = await heldRows(await open(['y;Colour;X', '1;amber;-1', ...respelt]));
  expect(other.filter((row) => row > 0).map((row) => row - 1)).toEqual(plain);
});

test("a picture's side does not depend on its file's format or name", async () => {
  const heldAs = async (format) => {
    const path = scratch();
    for (const i of upTo(20)) {
      const folder = join(path, i < 10 ? 'cat' : 'dog');
      mkdirSync(folder, { recursive: true });
      const picture = sharp({ create: { width: 2, height: 2, channels: 3, background: { r: i, g: 9, b: 99 } } });
      await picture.toFormat(format, { lossless: true }).toFile(join(folder, `${format}${i % 10}.${format}`));
    }
    const request = { path, labels: 'classes', purpose: 'train', log: SILENT };
    return heldRows(await openData({ name: 'image' }, new Registry(DATA_PLUGINS), request));
  };
  expect(await heldAs('webp')).toEqual(await heldAs('png'));
});

test("an array's sides do not depend on its type", async () => {
  const heldAs = (inputs, unit) => {
    const raw = { rows: 20, rowShape: [2], inputs, labels: { shape: [], values: new Int32Array(20), classes: ['a'] } };
    return heldRows({ rows: 20, contents: () => arrayContents(raw, unit) });
  };
  expect(
    await heldAs(
      Float64Array.from(upTo(40), (i) => i / 255),
      1,
    ),
  ).toEqual(await heldAs(Uint8Array.from(upTo(40)), 255));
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
