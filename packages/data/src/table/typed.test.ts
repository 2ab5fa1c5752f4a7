import { cpSync, mkdirSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { SILENT } from '#core';
import { scratch } from '../../../../test/support/scratch.js';
import { daysOf, writtenDate } from '../dates.js';
import { fixture, load, open, refusal } from '../testing/open.js';
import { openSheet } from './open-sheet.js';
import { profileTable } from './profile.js';

const example = (name) => fixture(`../../../../test/cases/${name}`);
const typed = (name) => fixture(`typed/${name}`);
const namesOf = ({ schema }) => schema.columns.map(({ name }) => name);

/** Each column's cells, as text. */
async function cellsOf(path) {
  const { grid, header } = await openSheet(path, {}, new Set(['y']));
  const columns = header.names.map(() => []);
  await grid.scan((row) => {
    if (row.line > header.line) columns.forEach((cells, cell) => cells.push(row.text(cell)));
    return true;
  });
  return Object.fromEntries(header.names.map((name, cell) => [name, columns[cell]]));
}

const moment = ['2021-03-04T05:06:07.250', '1969-12-31', ''];
const length = ['90.5', '172800', ''];
const time = ['05:06:07.250', '23:59:00', ''];
const day = ['2021-03-04', '1900-02-28', ''];
const price = ['1.1', '-20.25', ''];
const ofPandas = {
  moment,
  length,
  zoned: ['2021-03-04T04:06:07.250Z', '1969-12-30T23:00:00Z', ''],
  count: ['1', '', '-3'],
  flag: ['true', '', 'false'],
};
const ofSheet = {
  moment,
  day,
  time,
  length,
  lap: ['90.5', '1', ''],
  dose: ['1.5', '2', ''],
  zip: ['02139', '10001', ''],
};

test.each(
  Object.entries({
    'pandas.parquet': {
      ...ofPandas,
      time,
      day,
      price,
      shift: length,
      month: ['2021-03-01', '1969-12-01', ''],
      half: ['0.5', '-2', ''],
    },
    'fastparquet.parquet': ofPandas,
    'polars.parquet': {
      ...{ moment, length, time, day },
      ...{
        'pair.0': ['0.1', '', '3'],
        'pair.1': ['46.4', '', ''],
        'stay.cost': ['1.5', '', ''],
        'stay.length': length,
      },
    },
    'duckdb.parquet': { moment, length, price },
    'spark.parquet': { moment, length, 'x.0': ['0', '1', ''], 'x.1': ['4', '2', ''], 'x.2': ['0', '3', ''] },
    'times.xlsx': { ...ofSheet, y: ['é𠮷 & <b>', 'b', 'b'] },
    'times-1904.xlsx': ofSheet,
  }),
)('%s gives the values that were written', async (name, cells) => {
  expect(await cellsOf(typed(name))).toMatchObject(cells);
});

test('a moment is the same in CSV and in Parquet', async () => {
  const momentsOf = async (name) => (await cellsOf(example(`from-pandas/${name}`))).t.map(writtenDate);
  const written = await momentsOf('tsfull.csv');
  expect(written[0]).toMatchObject({ year: 2024, month: 1, day: 2, time: 37_800_000 });
  expect(await momentsOf('tsfull.parquet')).toEqual(written);
  const [zoned] = await momentsOf('tz.parquet');
  expect(daysOf(zoned, 'day first')).toBe(daysOf(writtenDate('2024-01-02 00:00:00+01:00'), 'day first'));
});

describe('Parquet', () => {
  test.each([
    [example('from-pandas/named-index.parquet'), ['101', '205', '303']],
    [typed('range-index.parquet'), ['100', '102', '104']],
    [typed('multi-index.parquet'), ['7', '7', '9']],
  ])('an index names the rows and is no feature (%#)', async (path, ids) => {
    const loaded = await load(path);
    expect(namesOf(loaded)).toEqual(['v']);
    expect(loaded.source.ids().slice(0, 3)).toEqual(ids);
    const { columns } = await profileTable(path, { log: SILENT });
    expect(columns.find(({ name }) => name === 'patient').index).toBe(true);
  });

  test('a job may still use a level of the index', async () => {
    const { x, source } = await load(typed('multi-index.parquet'), { features: ['visit'], group: 'patient' });
    expect(x).toEqual([1, 2, 1]);
    expect([...source.groups()]).toEqual([0, 0, 1]);
  });

  test.each([
    [example('from-pandas/int-categorical.parquet'), 'c'],
    ...['pandas', 'fastparquet', 'polars'].map((writer) => [typed(`${writer}.parquet`), 'ward']),
  ])('categories that are numbers stay categories (%#)', async (path, name) => {
    const { schema } = await load(path, { features: [name] });
    expect(schema.columns[0].categories.slice(0, 2)).toEqual(['10', '20']);
    const { columns } = await profileTable(path, { log: SILENT });
    expect(columns.find((column) => column.name === name)).toMatchObject({ kind: 'category', categorical: true });
    const scaled = await load(path, { features: [name], scaling: { [name]: { mean: 0, deviation: 1 } } });
    expect(scaled.x.slice(0, 2)).toEqual([10, 20]);
  });

  test.each(['ns', 's'])('a duration in %s is seconds', async (unit) => {
    const { x } = await load(example(`from-pandas/timedelta-${unit}.parquet`), { features: ['d'] });
    expect(x.slice(0, 3)).toEqual([86_400, 172_800, 259_200]);
  });

  test('a list of numbers is that many columns', async () => {
    const loaded = await load(example('from-pandas/list.parquet'));
    expect(namesOf(loaded)).toEqual(['e.0', 'e.1']);
    expect(loaded.x.slice(0, 6)).toEqual([1, 2, 3, 4, 5, 6]);
  });

  test('other lists and maps are refused if they are used', async () => {
    const path = typed('nested.parquet');
    const without = (...ignore) => refusal(open(path, { ignore }));
    expect(await without()).toMatch(/"ragged" holds lists of 2 and of 3 numbers.*dataset\.ignore/);
    expect(await without('ragged')).toContain('"words" holds lists of other things than numbers');
    expect(await without('ragged', 'words')).toContain('"map" holds maps');
    const loaded = await load(path, { ignore: ['ragged', 'words', 'map'] });
    expect(namesOf(loaded)).toEqual(['v', 'late.0', 'late.1']);
    expect(loaded.x.slice(6)).toEqual([3, 5, 6]);
    expect(loaded.warnings).toEqual([]);
  });
});

describe('a folder of Parquet files', () => {
  /** A part is a copy of a file, or else text. */
  function folderOf(parts) {
    const root = scratch();
    for (const [name, content] of Object.entries(parts)) {
      mkdirSync(dirname(join(root, name)), { recursive: true });
      if (content.endsWith('.parquet')) cpSync(example(`from-pandas/${content}`), join(root, name));
      else writeFileSync(join(root, name), content);
    }
    return root;
  }

  test("is one table, with its folders' names as categories", async () => {
    const { schema, x, y } = await load(example('from-pandas/partitioned.parquet'));
    expect(schema.columns[1]).toMatchObject({ name: 'site', categories: ['n', 's'] });
    expect(x).toEqual([1.5, 1, 0, 2.5, 1, 0, 3.5, 0, 1, 4.5, 0, 1]);
    expect(y).toEqual([0, 1, 0, 1]);
  });

  test("may have Spark's bookkeeping, escaped names, and files of other units and columns", async () => {
    const cells = await cellsOf(
      folderOf({
        _SUCCESS: '',
        _metadata: 'list.parquet',
        '_temporary/0/part-0': 'list.parquet',
        'my%20site=A%2FB %3D 5%/.part-0.crc': 'crc',
        'my%20site=A%2FB %3D 5%/year=2020/part-0': 'timedelta-s.parquet',
        'my%20site=__HIVE_DEFAULT_PARTITION__/year=2021/part-0': 'timedelta-ns.parquet',
        'my%20site=z/year=2021/part-0': 'int-categorical.parquet',
      }),
    );
    const firsts = (name) => [0, 4, 8].map((row) => cells[name][row]);
    expect(Object.keys(cells)).toEqual(['v', 'y', 'd', 'my site', 'year', 'c']);
    expect(cells.v).toHaveLength(12);
    expect(firsts('my site')).toEqual(['A/B = 5%', '', 'z']);
    expect(firsts('year')).toEqual(['2020', '2021', '2021']);
    expect(firsts('d')).toEqual(['86400', '86400', '']);
    expect(firsts('c')).toEqual(['', '', '10']);
  });

  test.each([
    [{ 'b.csv': 'v,y\n1,a' }, /"b\.csv" is no Parquet file/],
    [{ 'b.parquet': '' }, /"b\.parquet" is no Parquet file/],
    [{ 'k=1/b': 'PAR1 and no more' }, /k=1\/b: the Parquet file is damaged/],
    [{ '_delta_log/0.json': '{}' }, /Delta Lake.*rows that were deleted/],
  ])('is refused where rows would be lost or wrong (%#)', async (more, message) => {
    expect(await refusal(open(folderOf({ 'a.parquet': 'list.parquet', ...more })))).toMatch(message);
  });
});

describe('workbooks', () => {
  const book = (name) => example(`workbooks/${name}.xlsx`);

  test('charts and hidden sheets are passed over, unless one is named', async () => {
    expect((await load(book('chartsheet'))).x).toEqual([1, 2, 3, 4]);
    expect((await load(book('hidden'))).x).toEqual([1, 2, 3, 4]);
    expect((await profileTable(book('hidden'), { log: SILENT })).sheet).toBeUndefined();
    expect((await load(book('hidden'), { sheet: 'old' })).x).toEqual([9, 9, 9, 9]);
    expect(await refusal(open(book('chartsheet'), { sheet: 2 }))).toContain(
      '"Chart" is a chart. It has cells in "Sheet"',
    );
  });

  test('times are exact, and durations are seconds', async () => {
    expect((await cellsOf(book('datetime'))).v.slice(0, 2)).toEqual(['2024-01-02T10:30:07', '2024-01-02T08:20:00']);
    expect((await load(book('duration'))).x.slice(0, 2)).toEqual([3600, 7200]);
  });

  test.each([
    [book('formula'), 'bmi', [70, Math.fround(1.7)]],
    [typed('formulas.xlsx'), 'unsaved', [1, 0, 2, 1, 3, 2]],
  ])('formulas without saved results are named, if their column is used (%#)', async (path, name, x) => {
    const fault = `row 2, column "${name}" holds a formula whose result was not saved`;
    expect(await refusal(open(path))).toContain(fault);
    expect(await refusal(open(path, { group: name }))).toContain(fault);
    expect((await load(path, { ignore: [name] })).x.slice(0, x.length)).toEqual(x);
    const { columns } = await profileTable(path, { expected: ['y'], log: SILENT });
    expect(columns.find((column) => column.name === name).fault).toContain(fault);
  });

  test.each([
    [example('init-two-sheets/book.xlsx'), 'accepted'],
    [typed('formulas.xlsx'), 'y'],
  ])('a sheet of notes that names the label is not the table (%#)', async (path, label) => {
    expect((await profileTable(path, { expected: [label], log: SILENT })).sheet).toBe('Data');
  });
});
