import { describe, expect, test } from 'vitest';
import { SILENT } from '#core';
import { Agreement } from '../agreement.js';
import { checkDataset } from '../open.js';
import { file, fixture, load, open, penguins, refusal, registry } from '../testing/open.js';
import { profileTable } from './profile.js';

const lines = (count, line) => Array.from({ length: count }, (_, i) => `${line(i)}\n`).join('');

describe('a wrong file is refused with its place and the remedy', () => {
  test.each([
    ['text among numbers', 'a,y\n1,0\n2,0\nabout 3,1\n', /line 4, column "a": "about 3" is not a number.*categorical/],
    ['text beside limits', 'a,y\nlost,0\n<5,0\n<5,0\n7,1\n8,1\n', /line 2, column "a": "lost" is not a number/],
    ['units in the cells', `a,y\n${lines(6, (i) => `${i}.5 mm,0`)}`, /line 2, column "a".*with a unit/],
    ['failed formulas', 'a,y\n#DIV/0!,0\n#VALUE!,0\n22.5,1\n', /line 2, column "a": "#DIV\/0!" is not a number/],
    ['two units', `a,y\n150 lb,1\n${lines(6, (i) => `7${i} kg,0`)}`, /line 3, column "a".*with a unit/],
    ['joined files of text', 'sex,y\nM,no\n\ufeffsex,y\nF,yes\n', /line 3 repeats the header/],
    ['rows above the header', 'a,b,c\n1,2,0\n\nid,a,b,y\n1,5,6,0\n', /line 2 looks like a row of data.*header=4/],
    ['a header sorted into the rows', 'a7,F,0\nid,sex,y\np2,M,1\n', /line 1 looks like a row of data/],
    ['a row of units', 'a,y\nmm,class\n1,0\n2,1\n', /line 2, column "a": "mm" is not a number/],
    ['a short row', 'a,b,y\n1,"two\nlines",0\n3,1\n', /line 4 has 2 cells, but the header on line 1 names 3/],
    ['a long row', 'a,y\n1,0\n2,5,1\n', /line 3 has 3 cells/],
    ['a stray comma that an empty last cell would hide', 'y,a,b\n0,1,2\n1,2,5,\n', /line 3 has 4 cells/],
    ['a duplicate name', 'a,b, A ,y\n1,2,3,0\n', /columns 1 and 3 of the header on line 1 are both named "a"/],
    ['values without a name', 'a,,y\n1,2,0\n', /line 2, column 2 holds "2", but that column has no name/],
    ['an infinite value', 'a,y\n1,0\n-Inf,1\n', /line 3, column "a": "-Inf" is infinite/],
    ['a value beyond float32', 'a,y\n1e39,0\n', /line 2, column "a".*too large/],
    ['two decimal marks', 'a;b;y\n1.5;2;0\n3;2,5;1\n', /line 3, column "b".*"1.5" on line 2, column "a"/],
    ['no rows', 'a,y\n,\n', /no rows/],
    ['nothing', '', /is empty/],
    ['no labels', 'a,y\n1,\n2,NA\n', /no row has a label in the column "y"/],
    ['no label column', 'a,b\n1,0\n', /no column "y", "label" or "target".*dataset\.label/],
    ['only a label', 'id,y\n1,0\n', /no column is left/],
    ['a row of totals', 'id,a,y\n1,1,0\n2,2,1\nTotal,3,1\n', /line 4 is a row of totals/],
    ['an open quote', 'a,y\n1,0\n2,"1\n3,1\n', /line 3, column 2.*never closed/],
    ['text after a quote', 'a,y\n1,0\n2,"5" disk\n', /line 3, column 2.*after its closing quote/],
    ['a huge cell', `a,y\n1,${'x'.repeat(2 ** 20 + 1)}\n`, /line 2, column 2.*longer than 1 MiB/],
    ['too many columns', `y${',a'.repeat(100_000)}\n`, /more than 100,000 columns/],
    ['a JSON list', '[{"a":1,"y":0}]', /line 1 is not a JSON object.*no list around/],
    ['a comment above JSON', '// export\n{"a":1,"y":0}', /line 1 is not a JSON object/],
    ['a cut JSON line', '{"a":1,"y":0}\n{"a":', /line 2 is not a JSON object/],
    ['an old workbook', Buffer.from('d0cf11e0a1b11ae1', 'hex'), /old \.xls/],
    ['a picture', Buffer.from('89504e470d0a1a0a0000000d49484452000001000000010008060000', 'hex'), /not a table/],
  ])('%s', async (_, content, expected) => {
    const path = file(content);
    const message = await refusal(open(path));
    expect(message).toMatch(expected);
    expect(message).toContain(path);
  });

  test('a missing file, a folder, arrays, and a sheet too large to hold', async () => {
    expect(await refusal(open(fixture('none.csv')))).toMatch(/none\.csv: there is no such file/);
    expect(await refusal(open(fixture('as-saved')))).toMatch(/is a folder/);
    expect(await refusal(open(fixture('arrays.npz')))).toMatch(/dataset\.name to array/);
    expect(await refusal(open(fixture('X_train.npy')))).toMatch(/dataset\.name to array/);
    expect(await refusal(open(fixture('far-cell.xlsx')))).toMatch(/more than 20,000,000 cells/);
  });

  test('names that the job gets wrong', async () => {
    const wrong = (settings) => refusal(open(penguins('dream'), { label: 'Species', ...settings }));
    expect(await wrong({ label: 'Specie' })).toMatch(/no column "Specie" for the label.*nearest is "Species"/);
    expect(await wrong({ features: ['Sex', 'Age'] })).toMatch(/no column "Age", which dataset\.features lists/);
    for (const key of ['id', 'weight']) expect(await wrong({ [key]: 'Ring' })).toContain(`dataset.${key} names`);
    expect(await wrong({ features: ['Sex'], categorical: ['Ring'] })).toContain('dataset.categorical names');
    expect((await open(penguins('dream'), { label: 'Species', ignore: ['Ring'] })).warnings[0]).toContain('"Ring"');
  });

  test('wrong settings and flags', async () => {
    const check = (settings) => () => checkDataset({ name: 'table', ...settings }, registry);
    expect(check({ lable: 'y' })).toThrow(/nearest known key is "label"/);
    expect(check({ label: 'y', features: ['a', 'Y'] })).toThrow(/under both label and features/);
    expect(check({ features: ['a', ' A'] })).toThrow(/listed twice/);
    expect(await refusal(open(penguins('dream'), {}, { format: { decimals: 'comma' } }), 'usage')).toContain(
      '"decimal"',
    );
  });
});

describe('what columns are for', () => {
  test("FATE's default label and id", async () => {
    const { schema, source } = await load(file('sid,target,label\np1,5,0\np2,6,1\n'));
    expect([schema.label, schema.columns.map(({ name }) => name), source.ids()]).toEqual([
      'label',
      ['target'],
      ['p1', 'p2'],
    ]);
  });

  test('features in their declared order, an id, ignored columns and weights', async () => {
    const path = file('Key,a,note,b,w,y\n007,1,x,2,0.5,0\n008,3,z,4,2,1\n');
    const { x, rows, source } = await load(path, { id: 'key', weight: 'W', features: ['B', 'A'] });
    expect([x, [...rows.weights.data], source.ids()]).toEqual([
      [2, 1, 4, 3],
      [0.5, 2],
      ['007', '008'],
    ]);
    expect((await load(path, { id: 'key', ignore: ['note', 'w'] })).x).toEqual([1, 2, 3, 4]);
    expect(await refusal(open(file('a,w,y\n1,1,0\n2,-1,1\n'), { weight: 'w' }))).toMatch(/line 3.*0 or more/);
    expect(await refusal(open(file('a,w,y\n1,0,0\n'), { weight: 'w' }))).toMatch(/every weight/);
  });

  test('a header that is told where it is', async () => {
    const path = file('a,y\n9,9\nb,y\n1,0\n2,1\n');
    expect((await load(path, {}, { format: { header: '3' } })).x).toEqual([1, 2]);
  });

  test('rows are read in any order, from a small table and from one too large to cache', async () => {
    for (const count of [10, 9000]) {
      const path = file(`n,c,y\n${lines(count, (i) => `${i},k${i % 1000},${i % 2}`)}`);
      const categories = Array.from({ length: 1000 }, (_, i) => `k${i}`);
      const { source, options } = await open(path, { categories: { c: categories } });
      const { schema } = new Agreement(options).draft(new Map([['a', source.description]]));
      const { x, y } = source.encode(schema).read(Uint32Array.of(count - 1, 2));
      expect([...x.data.entries()].filter(([, value]) => value !== 0)).toEqual([
        [0, count - 1],
        [1 + ((count - 1) % 1000), 1],
        [1001, 2],
        [1004, 1],
      ]);
      expect([...y.data]).toEqual([1, 0]);
    }
  });
});

describe("a table's description has", () => {
  test('names, kinds, sorted categories and classes, and nothing else', async () => {
    const { source } = await open(file('id,n,c,e,y\np1,7,zeta,,b\np2,8,Alpha,,a\n'));
    expect(source.description).toEqual({
      columns: [
        { name: 'n', kind: 'number', categories: [] },
        { name: 'c', kind: 'category', categories: ['Alpha', 'zeta'] },
        { name: 'e', kind: 'empty', categories: [] },
      ],
      rowShape: [],
      label: 'y',
      classes: ['a', 'b'],
      labelShape: [],
    });
  });

  test('never the labels of a regression', async () => {
    const { source, y, schema } = await load(file('a,y\n1,2.5\n2,7\n'), {}, { labels: 'values' });
    expect([source.description.classes, y, schema.task, schema.labelShape]).toEqual([[], [2.5, 7], 'regression', [1]]);
  });

  test('values that look alike are refused', async () => {
    await expect(open(file('a,y\n1,Gentoo\n2,Gentoo.\n'))).rejects.toThrow('"Gentoo" and "Gentoo."');
  });
});

describe("under a model's schema", () => {
  const trained = async () => (await load(file('n,c,y\n1,u,a\n3,7,b\n2,u,b\n2,v,a\n'), { scale: 'standard' })).schema;

  test('predict copes with unseen categories, extra columns and any labels', async () => {
    const request = { purpose: 'predict', schema: await trained(), keep: ['y', 'Extra'] };
    const { x, y, source, warnings } = await load(file('extra,C,N,y\n=1,new,2,\nq,7,,zzz\nr,NEW,2,a\n'), {}, request);
    expect(x).toEqual([0, 0, 0, 0, 0, 1, 0, 0, 0, 0, 0, 0]);
    expect([y, source.labelled, source.kept('y'), source.kept('Extra')]).toEqual([
      undefined,
      true,
      ['', 'zzz', 'a'],
      ['=1', 'q', 'r'],
    ]);
    expect(warnings).toEqual([expect.stringContaining('1 unseen category in 2 rows')]);
  });

  test('predict copes without labels, but not without a column to keep', async () => {
    const [path, schema] = [file('n,c\n2,u\n'), await trained()];
    const { source } = await load(path, {}, { purpose: 'predict', schema, keep: ['y'] });
    expect([source.labelled, source.kept('y'), source.ids()]).toEqual([false, [''], undefined]);
    expect(await refusal(open(path, {}, { purpose: 'predict', schema, keep: ['z'] }))).toContain('"z" to keep');
  });

  test('validation refuses an unseen class, a missing column and text in a number column', async () => {
    const wrong = async (content) => refusal(open(file(content), {}, { purpose: 'evaluate', schema: await trained() }));
    expect(await wrong('n,c,y\n1,u,a\n1,u,c\n')).toContain(
      'line 3, column "y": the label "c" is not one of the classes',
    );
    expect(await wrong('n,y\n1,a\n')).toContain('no column "c", which the model needs');
    expect(await wrong('n,c,y\nten,u,a\n')).toContain('line 2, column "n": "ten" is not a number');
  });
});

test('the summary says how the file was read', async () => {
  const { source } = await open(file('Title\nid;n;c;note;y\n1;0,5;u;x;b\n2;;v;x;a\n3;1;v;x;a\n'), { ignore: ['note'] });
  expect(source.summary()).toEqual({
    notes: [
      'Read as utf-8 text with the separator semicolon; numbers have a decimal comma.',
      'The header is on line 2, below 1 line of titles.',
      'The id is "id".',
      'Not used: "note".',
    ],
    columns: [
      { name: 'n', kind: 'number', missing: 1 },
      { name: 'c', kind: 'category', missing: 0, distinct: 2 },
    ],
    classCounts: new Map(Object.entries({ a: 2, b: 1 })),
  });
});

test('a profile needs no job and refuses no column', async () => {
  const path = file(`key,name,age,dirty,none\n${lines(200, (i) => `${i},n${i},${(i % 4) / 2},${i === 5 ? 'x' : 1},`)}`);
  expect(await profileTable(path, { log: SILENT })).toMatchObject({
    rows: 200,
    columns: [
      { name: 'key', kind: 'number', distinct: 200, wholeNumbers: true, allDistinct: true, fault: undefined },
      { name: 'name', kind: 'category', distinct: 200, allDistinct: true },
      { name: 'age', kind: 'number', distinct: 4, wholeNumbers: false, allDistinct: false },
      { name: 'dirty', kind: 'number', fault: expect.stringContaining('line 7') },
      { name: 'none', kind: 'empty', missing: 200 },
    ],
  });
});

test('bands and thresholds are categories', async () => {
  const { source } = await open(file('age,crp,y\n<30,<5,0\n30-50,>=5,1\n>50,<5,1\n'));
  expect(source.description.columns.map(({ kind }) => kind)).toEqual(['category', 'category']);
});

test("a party's spellings of an empty cell add to the job's", async () => {
  const { x } = await load(
    file('n,y\n1,0\n-999,1\nn.d.,1\n3,1\n'),
    { missing: [-999] },
    { format: { missing: 'n.d.' } },
  );
  expect(x).toEqual([1, 2, 2, 3]);
});

test('predicting warns of a blank row between rows that have no ids', async () => {
  const warningsOf = async (text) => (await open(file(text), {}, { purpose: 'predict' })).warnings;
  expect(await warningsOf('a,b\n1,2\n,\n3,4\n')).toEqual([expect.stringContaining('line 3 is blank')]);
  expect(await warningsOf('a\n1\n\n3\n')).toEqual([expect.stringContaining('line 3 is blank')]);
  expect(await warningsOf('a,b\n,\n1,2\n3,4\n,\n')).toEqual([]);
  expect(await warningsOf('id,b\n1,2\n,\n3,4\n')).toEqual([]);
});
