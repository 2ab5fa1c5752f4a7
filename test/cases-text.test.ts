// Tables as people really write them: percentages, codes, NA, no header, and rows without a label.
import { readFileSync } from 'node:fs';
import { fileURLToPath } from 'node:url';
import { describe, expect, test } from 'vitest';
import { SILENT } from '#core';
import { Agreement } from '../packages/data/src/agreement.js';
import { profileTable } from '../packages/data/src/table/profile.js';
import { file, load, open, refusal } from '../packages/data/src/testing/open.js';

const input = (name) => fileURLToPath(new URL(`cases/${name}`, import.meta.url));
const lines = (count, line) => Array.from({ length: count }, (_, i) => `${line(i)}\n`).join('');
/** A column `c` that goes through `values`, and a label. */
const cycling = (values, rows = 60) => file(`c,y\n${lines(rows, (i) => `${values[i % values.length]},${i % 2}`)}`);
const floats = (...values) => values.map(Math.fround);
const profile = (path, label = 'y') => profileTable(path, { expected: [label], log: SILENT });
const namesIn = ({ columns }) => columns.map(({ name }) => name);

async function agree(paths, settings = {}) {
  const parties = await Promise.all(paths.map((path) => open(path, settings)));
  const described = new Map(parties.map(({ told }, i) => [`p${i}`, told.description]));
  return new Agreement(parties[0].options).draft(described).schema;
}

/** The schema of a model whose one feature is `column`. */
const modelOf = (column, rest = {}) => ({
  task: 'binary',
  columns: [{ name: 'c', ...column }],
  standardised: false,
  rowShape: [column.categories?.length ?? 1],
  label: 'y',
  classes: ['0', '1'],
  labelShape: [],
  ...rest,
});

describe('percentages', () => {
  test('are numbers, whether there are many or few', async () => {
    expect((await load(input('percent/loans.csv'))).x.slice(0, 4)).toEqual(floats(1000, 0.1649, 1037, 0.0739));
    expect((await load(input('percent/few.csv'))).x.slice(0, 4)).toEqual(floats(1000, 0.1, 1037, 0.25));
    expect((await profile(input('percent/few.csv'))).columns[1]).toMatchObject({ kind: 'number', fault: undefined });
  });

  test("equal another party's fractions to the last bit, however they are written", async () => {
    const print = async (...cells) => (await open(file(`c;y\n${cells.join(';1\n')};0\n`))).source.fingerprint();
    const fractions = await print('0.1649', '-0.0007', '0', '12.5');
    expect(await print('16.49%', '-0.07%', '0', '1,250%')).toBe(fractions);
    expect(await print('16,49\u00a0%', '−7e-2 %', '0 %', '1250％')).toBe(fractions);
  });

  test('do not mix with bare numbers, in a file or with a model', async () => {
    expect(await refusal(open(cycling(['16.49%', '7.5'])))).toMatch(/line 2, column "c".*30 numbers without the sign/);
    const predict = (mean) => ({ purpose: 'predict', schema: modelOf({ kind: 'number', mean, deviation: 1 }) });
    expect((await load(file('c\n16%\n'), {}, predict(0.12))).x).toEqual(floats(0.16));
    expect(await refusal(open(file('c\n16%\n'), {}, predict(12)))).toMatch(/numbers without the sign/);
  });

  test('may be negative as in accounts', async () => {
    expect((await load(file('c,y\n(2.5%),0\n2.5%-,1\n'))).x).toEqual(floats(-0.025, -0.025));
  });

  test('stay categories and classes for a model that has them so', async () => {
    const schema = modelOf({ kind: 'category', categories: ['10%', '25%'] }, { classes: ['(1)', '5%'] });
    const { x, y } = await load(file('c,y\n25%,5%\n10%,(1)\n'), {}, { purpose: 'evaluate', schema });
    expect([x, y]).toEqual([
      [0, 1, 1, 0],
      [1, 0],
    ]);
  });
});

describe('NA', () => {
  const sales = input('na-is-a-category/sales.csv');

  test('among codes is pointed out, and the job can say either', async () => {
    expect((await open(sales)).warnings).toEqual([
      expect.stringMatching(/"region", "NA" on line 2.*dataset\.categories.*missing=NA/),
    ]);
    expect((await profile(sales)).columns[1].doubtfulBlank).toBe('NA');
    const category = await load(sales, { categories: { region: ['APAC', 'EU', 'NA'] } });
    expect([category.x.slice(0, 4), category.warnings]).toEqual([[30, 0, 0, 1], []]);
    const empty = await load(sales, { missing: ['NA'] });
    expect([empty.x.slice(0, 3), empty.warnings]).toEqual([[30, 0, 0], []]);
  });

  test.each([
    [['K', 'Na', 'Ca'], 1],
    [['Europe', 'NA', 'Asia', ''], 1],
    [['female', 'NA', 'male'], 0],
    [['YES', 'NA', 'NO'], 0],
    [['1', 'NA', ''], 0],
  ])('in %j gets %i warnings', async (values, count) => {
    expect((await open(cycling(values))).warnings).toHaveLength(count);
  });

  test('as a label among codes costs no row until the job says so', async () => {
    expect(await refusal(open(sales, { label: 'region' }))).toMatch(/"NA" may be a class.*dataset\.classes/);
    expect((await open(sales, { label: 'region', classes: ['APAC', 'EU', 'NA'] })).source.rows).toBe(30);
    expect((await open(sales, { label: 'region', missing: ['NA'] })).source.rows).toBe(20);
  });
});

describe('numbers that are categories', () => {
  test.each([
    ['zip-as-number/people.csv', ['00501', '02139', '10001', '94305']],
    ['open-ended-count/homes.csv', ['0', '1', '2', '3+']],
  ])('%s', async (name, categories) => {
    const { schema, source } = await load(input(name));
    expect(schema.columns.map((column) => column.categories)).toEqual([undefined, categories]);
    // A party that restarts reads its file under the schema.
    expect((await open(input(name), {}, { schema })).source.fingerprint()).toBe(source.fingerprint());
    const { columns } = await profile(input(name));
    expect(columns[1]).toMatchObject({ kind: 'category', distinct: 4, categorical: true, fault: undefined });
  });

  test.each([
    [['250.1', '038.9'], 'category'],
    [['1', '2', '3-4', '5 or more'], 'category'],
    [['0', '0.5', '-05', '0e1'], 'number'],
  ])('%j is of the kind %s', async (values, kind) => {
    expect((await open(cycling(values))).source.description.columns[0].kind).toBe(kind);
  });

  test('a leading zero counts however late it comes, and in JSON Lines', async () => {
    const late = file(`c,y\n${lines(30_000, (i) => `10001,${i % 2}`)}02139,0\n`);
    const json = file('{"c":"10001","y":0}\n{"c":"02139","y":1}\n');
    for (const path of [late, json])
      expect((await load(path)).schema.columns[0].categories).toEqual(['02139', '10001']);
  });

  test.each([
    [
      ['02139', '10001'],
      ['10001', '94305'],
      ['02139', '10001', '94305'],
    ],
    [
      ['0', '1', '3+'],
      ['0', '1', '2'],
      ['0', '1', '2', '3+'],
    ],
  ])('parties with %j and %j are told what to declare', async (one, other, categories) => {
    const paths = [cycling(one), cycling(other)];
    for (const order of [paths, paths.toReversed()])
      expect(await refusal(agree(order))).toContain('dataset.categorical');
    const schema = await agree(paths, { categorical: ['c'] });
    expect(schema.columns[0].categories).toEqual(categories);
    const { x } = await load(file(`c\n${other[1]}\n`), {}, { purpose: 'predict', schema });
    expect(x).toEqual(categories.map((category) => Number(category === other[1])));
  });

  test.each([
    ['02139', '2139'],
    ['0', '00'],
  ])("one party's %s and another's %s do not train as two", async (one, other) => {
    const paths = [cycling([one, '10001']), cycling([other, '10001'])];
    expect(await refusal(agree(paths, { categorical: ['c'] }))).toContain(`"${one}" at one party and "${other}" at`);
    expect((await agree(paths, { categories: { c: [one, other] } })).rowShape).toEqual([2]);
    expect((await agree([cycling([one, other]), paths[1]], { categorical: ['c'] })).rowShape).toEqual([3]);
  });

  test('among many values, 90+ is a bound', async () => {
    const path = cycling(['90+', ...Array.from({ length: 29 }, (_, i) => 60 + i)], 30);
    const { x, schema, source } = await load(path);
    expect([schema.columns[0].kind, x[0]]).toEqual(['number', 90]);
    expect((await open(path, {}, { schema })).source.fingerprint()).toBe(source.fingerprint());
  });

  test('padded quantities are numbers for a job or a model that says so', async () => {
    const path = cycling(['08', '12'], 2);
    expect((await load(path, { numeric: ['c'] })).x).toEqual([8, 12]);
    const schema = modelOf({ kind: 'number', mean: 10, deviation: 2 });
    expect((await load(path, {}, { purpose: 'predict', schema })).x).toEqual([8, 12]);
    expect(await refusal(open(path, { numeric: ['c'], categorical: ['c'] }), 'job')).toContain('under numeric');
    expect(await refusal(open(path, { numeric: ['d'] }))).toContain('dataset.numeric names');
  });
});

describe('a file without a header', () => {
  const [rows, silent] = [input('no-header/rows.csv'), input('no-header/silent.csv')];

  test.each([
    [rows, '6', floats(40, 1, 1, 120, 0.6)],
    [silent, '4', [41, 0, 1, 121]],
  ])('has columns named by position, and loses no row', async (path, label, first) => {
    for (const header of [undefined, 'none']) {
      const { x, y, schema, source } = await load(path, { label, header });
      expect([y.length, x.slice(0, first.length), schema.label]).toEqual([20, first, label]);
      expect(namesIn(schema)).toEqual(Array.from({ length: label - 1 }, (_, i) => String(i + 1)));
      expect(source.summary().notes.join()).toContain('There is no header');
    }
    expect(await profile(path, label)).toMatchObject({ rows: 20, headerless: true });
  });

  test.each([
    ['only words', `red,round,yes\n${lines(20, (i) => ['red,long,no', 'green,round,yes'][i % 2])}`],
    ['a title', `Survey\n\n${lines(21, (i) => `${i}.5,${7 * i},${i % 2}`)}`],
    ['gaps in the first row', `,,0\n${lines(20, (i) => `${i}.5,${7 * i},${i % 2}`)}`],
    ['an odd first row', `900,pilot,0\n${lines(20, (i) => `${i},clerk,${i % 2}`)}`],
    ['semicolons', lines(21, (i) => `${i},5;${7 * i};${i % 2}`)],
  ])('with %s', async (_, content) => {
    expect((await open(file(content), { label: 3 })).source.rows).toBe(21);
  });

  test('is refused with that cause where the job has names', async () => {
    for (const [path, label] of [[rows], [silent], [silent, 'no'], [silent, 'nurse']]) {
      expect(await refusal(open(path, { label }))).toMatch(/line 1 looks like a row of data.*column's position/);
    }
    await expect(profile(silent, 'no')).rejects.toThrow(/line 1 looks like a row of data/);
  });

  test("keeps a person's row from a job that picks its line and knows the name", async () => {
    const path = file(`name,age,weight\n${lines(20, (i) => `person ${i},${30 + i},${60 + i}`)}`);
    expect(await refusal(open(path, { header: 5, label: 'person 3' }))).toMatch(/line 5 looks like a row of data/);
  });

  test('is in doubt where the label is also a cell of the first row', async () => {
    expect(await refusal(open(rows, { label: 1 }))).toMatch(/its column 2 holds "1".*header=none.*header=1/);
    expect((await open(rows, { label: 2 }, { format: { header: 'none' } })).source.rows).toBe(20);
  });

  test.each([
    ['years', 'land,2019,2020,2021', 2021],
    ["pandas' numbers", '0,1,2,3', 3],
    ['numbered questions', 'who,1,2,3', 3],
  ])('is not what %s make', async (_, header, label) => {
    const path = file(`${header}\n${lines(20, (i) => `${['a', 'b'][i % 2]},${i % 5},${i % 7},${i % 2}`)}`);
    const { source } = await open(path, { label });
    expect([source.rows, namesIn(source.description)]).toEqual([20, header.split(',').slice(0, 3)]);
  });

  test('is read by its model in the same way, down to one row without a label', async () => {
    const { schema } = await load(silent, { label: 4 });
    const predict = (content) => load(file(content), { label: 4 }, { purpose: 'predict', schema });
    expect((await predict('41,nurse,121\n')).x).toEqual([41, 0, 1, 121]);
    expect((await predict('2,clerk,1,no\n3,nurse,1,no\n')).x).toEqual([2, 1, 0, 1, 3, 0, 1, 1]);
  });

  test('may not leave out a label that other columns follow', async () => {
    const settings = { label: 2, ignore: [4], header: 'none' };
    const { schema } = await load(file(lines(9, (i) => `${i},${i % 2},7,8`)), settings);
    expect(await refusal(open(file('5,7,8\n'), settings, { purpose: 'predict', schema }))).toContain('in its place');
  });

  test('is still read by a model that took its first row for names', async () => {
    const { schema, x } = await load(silent, { label: 'no' }, { format: { header: '1' } });
    expect((await load(silent, { label: 'no' }, { purpose: 'evaluate', schema })).x).toEqual(x);
  });
});

describe("R's row names", () => {
  const rooms = readFileSync(input('r-write-table/rooms.txt'), 'utf8');

  test.each([
    ['commas', rooms],
    ['spaces', rooms.replaceAll(',', ' ')],
    ['tabs and no quotes', rooms.replaceAll(',', '\t').replaceAll('"', '')],
  ])('with %s are the ids', async (_, content) => {
    const { schema, x, y, source } = await load(file(content));
    expect([namesIn(schema), x.slice(0, 4), y.length]).toEqual([['temp', 'light'], [20.5, 0, 21.5, 100], 20]);
    expect(source.ids().slice(0, 2)).toEqual(['1', '2']);
    expect(namesIn(await profile(file(content)))).toEqual(['temp', 'light', 'y']);
  });

  test.each([
    ['income,y', (i) => `${1000 + 37 * i},${i % 2},5`],
    ['id,a,y', (i) => `${i + 1},7,${i % 2},5`],
  ])('are not assumed where %s has lost its last name', async (header, row) => {
    expect(await refusal(open(file(`${header}\n${lines(9, row)}`)))).toMatch(/line 2 has \d cells/);
  });
});

describe('rows without a label', () => {
  const air = input('unlabelled-rows/air.csv');

  test.each(['train', 'evaluate'])('are left out and counted, to %s', async (purpose) => {
    const { x, y, source, warnings } = await load(air, {}, { labels: 'values', purpose });
    expect([y.length, x.slice(0, 2), y[0]]).toEqual([38, [1, 1], Math.fround(63.8)]);
    for (const said of [warnings, source.summary().notes])
      expect(said.join()).toMatch(/2 rows without a label, first on line 2/);
    expect((await profile(air)).rows).toBe(38);
  });

  test('give what the file gives without them, but are predicted', async () => {
    const settings = { weight: 'w', group: 'g' };
    const clean = await load(file('id,n,c,w,g,y\na,1,u,1,p,no\nd,3,v,2,q,yes\n'), settings);
    const path = file('id,n,c,w,g,y\na,1,u,1,p,no\nb,007,t,,,\nc,9,u,1,r,?\nd,3,v,2,q,yes\n');
    const gappy = await load(path, settings);
    expect([gappy.rows, gappy.schema, gappy.source.ids()]).toEqual([clean.rows, clean.schema, ['a', 'd']]);
    expect(gappy.source.fingerprint()).toBe(clean.source.fingerprint());
    expect((await open(path, settings, { purpose: 'predict', schema: clean.schema })).source.rows).toBe(4);
  });

  test('are not left out where an empty cell seems to be the other class', async () => {
    const path = file(`a,y\n${lines(20, (i) => `${i},${i % 4 ? '' : 'x'}`)}`);
    expect(await refusal(open(path))).toMatch(/line 3, column "y".*15 rows.*another class/);
  });
});

describe('a name under dataset.ignore that the file lacks', () => {
  const path = () => file('Patient Name,humidity,ssn,y\na,1,7,0\nb,2,8,1\n');

  test.each([
    ['patient_name', 'Patient Name'],
    ['Pateint Name', 'Patient Name'],
    ['name', 'Patient Name'],
    ['sns', 'ssn'],
    ['holdersSsn', 'ssn'],
  ])('is refused if, like %s, it may mean a feature', async (name, meant) => {
    expect(await refusal(open(path(), { ignore: [name] }))).toContain(`The nearest is "${meant}"`);
    expect((await open(path(), { ignore: [name], features: ['humidity'] })).warnings).toEqual([]);
  });

  test('is only warned of otherwise', async () => {
    const { warnings } = await open(path(), { ignore: ['id', 'ssn', 'ssn2', 'sex'] });
    expect(warnings).toEqual([expect.stringContaining('"id", "ssn2" and "sex"')]);
  });
});
