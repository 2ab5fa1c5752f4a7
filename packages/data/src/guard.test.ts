import sharp from 'sharp';
import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { z } from 'zod';
import { Registry, SILENT } from '#core';
import { scratch } from '../../../test/support/scratch.js';
import { Agreement } from './agreement.js';
import { defineDataset } from './dataset.js';
import { holdOut } from './hold-out.js';
import { openData } from './open.js';
import { DataRefusal } from './refusal.js';
import { file, idx, open, refusal } from './testing/open.js';
import { checkScalable } from './undeclared.js';

const table = (header, count, row) => file([header, ...Array.from({ length: count }, (_, i) => row(i))].join('\n'));
const told = async (...request) => (await open(...request)).told;
const numbers = (...names) => ({ columns: names.map((name) => ({ kind: 'number', name, mean: 0, deviation: 1 })) });
const sumsOf = async (source, schema, power = 1) => [...(await source.moments(schema, power))];
const spread = (values, rows) => table('c,y', rows, (i) => `v${i % values},${i % 2}`);
const namesOf = async (...request) => (await told(...request)).description.columns[0].categories;

describe('a party names', () => {
  test('a value from ten rows on, of at most 80 characters', async () => {
    const values = [...Array(10).fill('ten'), ...Array(9).fill('nine'), ...Array(10).fill('𝔵'.repeat(80))];
    values.push(...Array(10).fill('x'.repeat(81)));
    const path = table('c,y', values.length, (i) => `${values[i]},${values[i]}`);
    const { columns, classes } = (await told(path)).description;
    expect([columns[0].categories, classes]).toEqual(Array(2).fill(['ten', '𝔵'.repeat(80)]));
    expect(await namesOf(path, {}, { limits: { smallestCell: 9 } })).toContain('nine');
    expect(await namesOf(path, {}, { limits: { smallestCell: 9, minCategoryRows: 11 } })).toEqual([]);
  });

  test('no value of a column that has more than 20, listed or not', async () => {
    expect(await namesOf(spread(20, 200))).toHaveLength(20);
    expect(await namesOf(spread(21, 210))).toEqual([]);
    expect(await namesOf(spread(21, 210), { categories: { c: ['v1', 'v2'] } })).toEqual([]);
    expect(await namesOf(spread(21, 210), {}, { limits: { maxCategories: 21 } })).toHaveLength(21);
    expect(await refusal(open(spread(21, 210), { label: 'c' }))).toMatch(/more than 20.*dataset\.classes/);
  });

  test('no rare value that a list asks about, yet trains on it', async () => {
    const path = table('c,y', 21, (i) => (i < 20 ? 'common,a' : 'rare,b'));
    const { told: source, options } = await open(path, { categories: { c: ['rare', 'common'] }, classes: ['a', 'b'] });
    expect([source.description.columns[0].categories, source.description.classes]).toEqual([['common'], ['a']]);
    const { schema } = new Agreement(options).draft(new Map([['p', source.description]]));
    const { x, y } = await source.encode(schema).read(Uint32Array.of(20));
    expect([...x.data, ...y.data]).toEqual([1, 0, 1]);
  });

  test('by people, where rows have groups', async () => {
    const row = (i) => (i < 30 ? `p${i % 9},chronic,${i},,a` : `p${i},other,,${i},b`);
    const source = await told(table('who,c,few,many,y', 40, row), { group: 'who' });
    expect(source.description.columns.map(({ kind, categories }) => [kind, ...categories])).toEqual([
      ['category', 'other'],
      ['empty'],
      ['number'],
    ]);
    expect(source.description.classes).toEqual(['b']);
    expect(await sumsOf(source, numbers('few', 'many'))).toEqual([0, 0, 10, 345]);
  });
});

describe('an identifier', () => {
  const listed = { c: ['v1', 'v2'] };
  const schemaWith = (categories) => ({
    columns: [{ kind: 'category', name: 'c', categories }],
    classes: ['0', '1'],
    label: 'y',
    rowShape: [categories.length],
    labelShape: [],
  });

  test('has more than 10 values, and fewer than 3 rows or people for each', async () => {
    await open(spread(10, 10));
    await open(spread(11, 33));
    expect(await refusal(open(spread(11, 32)))).toMatch(/"c" has 11 distinct values in 32 rows.*dataset\.ignore/);
    const visits = table('who,name,y', 110, (i) => `p${i % 11},n${i % 11},0`);
    expect(await refusal(open(visits, { group: 'who' }))).toContain('11 distinct values in 11 groups');
  });

  test('is refused whoever lists its values', async () => {
    const path = spread(40, 40);
    const others = Array.from({ length: 35 }, (_, i) => `v${i}`);
    const leftOut = await told(path, {}, { schema: schemaWith([]) });
    for (const attempt of [
      () => open(path, { categories: listed }),
      () => open(path, { missing: others }),
      () => open(path, { label: 'c', classes: [...others, 'v35', 'v36', 'v37', 'v38', 'v39'] }),
      () => open(path, {}, { schema: schemaWith(listed.c) }),
      () => open(path, {}, { limits: { smallestCell: 1 } }),
      () => open(path, {}, { limits: { maxCategories: 40 } }),
      async () => leftOut.encode(schemaWith(listed.c)),
    ]) {
      const error = await attempt().catch((reason) => reason);
      expect(DataRefusal.behind(error).told).toMatch(/^[^"]*identifier[^"]*dataset\.(ignore|label)[^"]*$/);
    }
    expect(await namesOf(path, {}, { limits: { maxCategories: 40, minCategoryRows: 1 } })).toHaveLength(40);
  });
});

describe("a column's sums", () => {
  const sparse = () => table('nine,ten,y', 40, (i) => `${i < 9 ? i : ''},${i < 10 ? i : ''},${i % 2}`);

  test('and its kind need ten filled cells, among the rows that are trained on', async () => {
    const source = await told(sparse());
    expect(source.description.columns.map(({ kind }) => kind)).toEqual(['empty', 'number']);
    expect(await sumsOf(source, numbers('ten', 'nine'))).toEqual([10, 45, 0, 0]);
    expect(await sumsOf(source, numbers('ten', 'nine'), 2)).toEqual([10, 285, 0, 0]);
    const job = { seed: 1, validation: { share: 0.5 }, dataset: { name: 'table' } };
    const { train } = await holdOut(source, job, { party: 'a' });
    expect(await sumsOf(train, numbers('ten'))).toEqual([0, 0]);
  });

  test('do not depend on more than their count, sum and squares, whatever mean is asked about', async () => {
    // Equal in those three. Beside 2^53 a cell would be rounded to an even number, which tells them apart.
    const [a, b] = await Promise.all(
      [
        [0, 3, 3],
        [1, 1, 4],
      ].map((values) => told(table('n,y', 12, (i) => `${values[i % 3]},0`))),
    );
    for (const mean of [2, -(2 ** 53), -(2 ** 54), 2 ** 53 + 2]) {
      const schema = { columns: [{ kind: 'number', name: 'n', mean, deviation: 1 }] };
      for (const power of [1, 2]) expect(await sumsOf(a, schema, power)).toEqual(await sumsOf(b, schema, power));
    }
  });

  test('of arrays count rows, not their values', async () => {
    const arrays = (rows) => {
      const folder = scratch();
      file(idx([rows], Array(rows).fill(1)), 'labels', folder);
      return told(file(idx([rows, 4, 4], Array(16 * rows).fill(255)), 'images', folder), {
        name: 'array',
        scale: 'standard',
      });
    };
    const [few, enough] = [await arrays(9), await arrays(10)];
    expect([few.description.classes, await sumsOf(few, numbers('0'))]).toEqual([[], [0, 0]]);
    expect([enough.description.classes, await sumsOf(enough, numbers('0'))]).toEqual([['1'], [160, 160]]);
  });
});

test("pictures tell no rare folder's name, and no sums of a few", async () => {
  const path = scratch();
  const add = async (folder, count) => {
    mkdirSync(join(path, folder));
    const picture = sharp({ create: { width: 4, height: 4, channels: 3, background: 'white' } });
    for (let i = 0; i < count; i++) await picture.toFile(join(path, folder, `${i}.png`));
    const source = await told(path, { name: 'image', scale: 'standard' });
    return [source.description.classes, await sumsOf(source, numbers('red'))];
  };
  expect(await add('Jane Doe', 9)).toEqual([[], [0, 0]]);
  expect(await add('healthy', 10)).toEqual([['healthy'], [304, 304]]);
});

test("a plugin's data set that counts nothing is held to the rules too", async () => {
  const labels = [...Array(10).fill('common'), 'rare'];
  const plugin = defineDataset({
    name: 'own',
    version: '1',
    settings: z.object({ people: z.int() }),
    open: async ({ settings }) => ({
      rows: labels.length,
      description: {
        columns: [
          { name: 'n', kind: 'number', categories: [] },
          { name: 'c', kind: 'category', categories: ['uncounted'] },
        ],
        rowShape: [2],
        label: 'y',
        classes: ['rare', 'common'],
        labelShape: [],
      },
      groups: () => Uint32Array.from(labels, (_, row) => row % settings.people),
      moments: ({ columns: [{ mean }] }, power) => Float64Array.of(11, 11 * (5 - mean) ** power),
      encode: ({ classes }) => ({
        rows: labels.length,
        read: (rows) => ({ y: { data: Int32Array.from(rows, (row) => classes.indexOf(labels[row])) } }),
      }),
    }),
  });
  const said = async (people) => {
    const request = { path: 'own', labels: 'classes', purpose: 'train', log: SILENT };
    const source = await openData({ name: 'own', people }, new Registry([plugin]), request);
    return [source.description.columns[1].categories, source.description.classes, await sumsOf(source, numbers('n'))];
  };
  expect(await said(11)).toEqual([[], ['common'], [11, 55]]);
  expect(await said(9)).toEqual([[], [], [0, 0]]);
});

describe('a row of data does not pass for column names', () => {
  const row = (i) => `${30 + i},${['F', 'M'][i % 2]},${['yes', 'no'][i % 3 ? 0 : 1]}`;

  test.each([
    ['without a header', () => table('29,F,yes', 20, row), { label: 'yes' }],
    ['where the job picks it', () => table('age,sex,y', 20, row), { label: 'M', header: 3 }],
    ['among numbers', () => table('0.5,7.25,1', 20, (i) => `${i},${i}.5,${i % 2}`), { label: 1 }],
  ])('%s', async (_, path, settings) => {
    expect(await refusal(open(path(), settings))).toMatch(/looks like a row of data.*--data-format header=/);
  });

  test.each([
    ["pandas' numbers", '0,1,2', { label: 2 }, {}],
    ['wavelengths', '400.5,401.5,kind', { label: 'kind' }, {}],
    ['names that the party vouches for', '7,8,1', { label: 1 }, { format: { header: '1' } }],
  ])('but %s do', async (_, header, settings, request) => {
    const source = await told(
      table(header, 20, (i) => `${i},${i}.5,${i % 2}`),
      settings,
      request,
    );
    expect(source.description.columns).toHaveLength(2);
  });
});

describe('the server', () => {
  async function draft(paths, settings) {
    const parties = await Promise.all(paths.map((path) => open(path, { scale: 'standard', ...settings })));
    return new Agreement(parties[0].options).draft(new Map(parties.map(({ told }, i) => [`p${i}`, told.description])));
  }
  const party = (rows) => table('n,c,y', rows, (i) => `${i},${['u', 'v'][i % 2]},${i % 2}`);

  test('asks a federation of tiny parties for all that it must declare at once', async () => {
    const tiny = [party(6), party(8)];
    expect(await refusal(draft(tiny))).toMatch(/dataset\.classes.*"n" and "c".*dataset\.categories.*dataset\.scaling/);
    const lists = { classes: [0, 1], categories: { c: ['u', 'v'] } };
    for (const scaling of [{ scaling: { n: { mean: 3, deviation: 2 } } }, { scale: 'none' }]) {
      expect((await draft(tiny, { ...lists, ...scaling })).schema.rowShape).toEqual([3]);
    }
    expect((await draft([party(6), party(20)])).schema).toMatchObject({ rowShape: [3], classes: ['0', '1'] });
  });

  test('does not drop a filled column whose values nobody names, nor standardise without sums', async () => {
    expect(await refusal(draft([party(18), party(18)], { classes: [0, 1] }))).toMatch(
      /value of "c".*dataset\.categories/,
    );
    const schema = { ...numbers('a', 'b'), standardised: true };
    expect(() => checkScalable(schema, Float64Array.of(10, 3, 0, 0), SILENT)).toThrow(/"b".*dataset\.scaling/);
  });
});
