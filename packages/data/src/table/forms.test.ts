import { readdirSync, readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { describe, expect, test } from 'vitest';
import { file, fixture, load, open, penguins, refusal } from '../testing/open.js';

const floats = (...values) => values.map(Math.fround);

describe('the penguins, however they were saved', () => {
  const features = ['Beak Length (mm)', 'Beak Depth (mm)', 'Flipper Length (mm)', 'Body Mass (g)', 'Sex'];
  const settings = { label: 'Species', features, scale: 'standard' };

  test.each(readdirSync(fixture('as-saved')))('%s gives the rows of the clean file', async (name) => {
    const clean = await load(penguins('biscoe'), settings);
    const saved = await load(fixture(`as-saved/${name}`), settings);
    expect(clean.rows.x.shape).toEqual([134, 6]);
    expect(saved.rows).toEqual(clean.rows);
    expect(saved.schema.columns).toEqual(clean.schema.columns);
    expect(saved.source.ids()).toEqual(clean.source.ids());
    expect(saved.source.fingerprint()).toBe(clean.source.fingerprint());
  });

  test.each([
    ['a number', '46.4', '46.5'],
    ['a category', 'FEMALE', 'MALE'],
    ['a label', 'Gentoo', 'Adelie'],
  ])('the fingerprint changes with %s', async (_, before, after) => {
    const changed = file(readFileSync(penguins('biscoe'), 'utf8').replace(before, after));
    const [a, b] = [await open(penguins('biscoe'), settings), await open(changed, settings)];
    expect(b.source.fingerprint()).not.toBe(a.source.fingerprint());
  });
});

describe('one small table in every form', () => {
  const clean = 'a,b,y\n1.5,-2,é€\n1234.25,4,no\n';
  const utf16 = (text) => Buffer.from(text, 'utf16le');

  test.each(
    Object.entries({
      semicolons: clean.replaceAll(',', ';'),
      tabs: clean.replaceAll(',', '\t'),
      pipes: clean.replaceAll(',', '|'),
      spaces: 'a  b y\n1.5 -2 é€\n1234.25   4 no\n',
      'a sep= line': `sep=:\n${clean.replaceAll(',', ':')}`,
      quotes: '"a","b","y"\n"1.5", "-2" ,"é€"\n"1234.25","4","no"\n',
      'Windows line ends': clean.replaceAll('\n', '\r\n'),
      'old Mac line ends': clean.replaceAll('\n', '\r'),
      'mixed line ends, none at the end': 'a,b,y\r\n1.5,-2,é€\n1234.25,4,no',
      'UTF-8 with a mark': `\ufeff${clean}`,
      'UTF-16': utf16(`\ufeff${clean}`),
      'UTF-16, big-endian': utf16(`\ufeff${clean}`).swap16(),
      'decomposed accents': clean.normalize('NFD'),
      gzip: gzipSync(clean),
      'decimal commas': 'a;b;y\n1,5;-2;é€\n1234,25;4;no\n',
      'thousands commas': 'a,b,y\n1.5,-2,é€\n"1,234.25",4,no\n',
      'thousands points': 'a;b;y\n1,5;-2;é€\n1.234,25;4;no\n',
      'thousands spaces and a true minus': 'a;b;y\n1,5;−2;é€\n1\u00a0234,25;4;no\n',
      'thousands apostrophes': "a;b;y\n1.5;-2;é€\n1'234.25;4;no\n",
      'a negative in brackets': 'a,b,y\n1.5,(2.00),é€\n1234.25,4,no\n',
      'a trailing minus': 'a;b;y\n1,5;2,0-;é€\n1234,25;4;no\n',
      'a zero byte after a text': clean.replace('no', 'no\0'),
      'exponents and signs': 'a,b,y\n15E-1,-2.,é€\n1.23425e+3,+4,no\n',
      titles: `Report\nExported,2024\n\n,,\n${clean}`,
      'group names above the header': `size,weight,outcome\n${clean}`,
      'blank rows': 'a,b,y\n\n1.5,-2,é€\n,,\n  \n1234.25,4,no\n,,\n',
      'empty last columns': clean.replaceAll('\n', ',,\n'),
      'an empty first column': clean.replace(/^(?=.)/gm, ',,'),
      'a separator after each row but the header': 'a,b,y\n1.5,-2,é€,\n1234.25,4,no,\n',
      'a nameless index': ',a,b,y\n0,1.5,-2,é€\n1,1234.25,4,no\n',
      "pandas' index, saved twice": ',Unnamed: 0,a,b,y\n0,0,1.5,-2,é€\n1,1,1234.25,4,no\n',
      'JSON Lines': '{"a":1.5,"b":-2,"y":"é€"}\r\n\r\n{"y":"no","b":"4","a":1234.25}',
    }),
  )('%s', async (_, content) => {
    const { x, y, schema } = await load(file(content));
    expect(schema.columns.map(({ name }) => name)).toEqual(['a', 'b']);
    expect(x).toEqual([1.5, -2, 1234.25, 4]);
    expect(y.map((position) => schema.classes[position])).toEqual(['é€', 'no']);
  });
});

describe('cells', () => {
  test.each(['', 'NA', 'N/A', 'n/a', '#N/A', 'NaN', 'null', 'NULL', '?', '.'])('%j is empty', async (cell) => {
    const { x } = await load(file(`n,c,y\n1,u,0\n${cell},${cell},1\n5,v,1\n`));
    expect(x).toEqual([1, 1, 0, 3, 0, 0, 5, 0, 1]);
  });

  test('a party can name its own spellings of an empty cell', async () => {
    const { x } = await load(file('n,y\n1,0\n-,1\n-999.0,1\n5,1\n'), {}, { format: { missing: '-,-999' } });
    expect(x).toEqual([1, 3, 3, 5]);
  });

  test('a declared category called NA is not empty', async () => {
    const { x } = await load(file('c,y\nNA,0\nEU,1\n?,1\n'), { categories: { c: ['EU', 'NA'] } });
    expect(x).toEqual([0, 1, 1, 0, 0, 0]);
  });

  test('booleans are 0 and 1, unless the column has other words too', async () => {
    const { x, schema } = await load(file('b,c,y\nTRUE,true,0\nfalse,false,1\n1,unknown,1\n'));
    expect(schema.columns[1].categories).toEqual(['false', 'true', 'unknown']);
    expect(x).toEqual([1, 0, 1, 0, 0, 1, 0, 0, 1, 0, 0, 1]);
  });

  test('a column of words may hold a number as one of them', async () => {
    const { schema } = await load(file('grade,y\nA,0\n0,1\nB,1\nA,0\n'));
    expect(schema.columns[0].categories).toEqual(['0', 'A', 'B']);
  });

  test('labels 1 and 1.0 are one class, but declared categories are text', async () => {
    const path = file('code,y\n250.1,1\n250.10,1.0\n9,10\n9,2\n');
    const { schema, y } = await load(path, { categorical: ['code'] });
    expect(schema.classes).toEqual(['1', '2', '10']);
    expect(y).toEqual([0, 0, 2, 1]);
    expect(schema.columns[0].categories).toEqual(['9', '250.1', '250.10']);
    expect((await load(path, { label: 'code', categorical: ['code'] })).schema.classes).toEqual([
      '9',
      '250.1',
      '250.10',
    ]);
    expect((await load(path, { classes: ['10', '2.0', 1] })).y).toEqual([2, 2, 0, 1]);
  });

  test('large values with a small spread standardise exactly', async () => {
    const path = file('t,same,y\n1700000000001,0.1,0\n1700000000003,0.1,1\n1700000000002,0.1,1\n');
    const { x } = await load(path, { scale: 'standard' });
    expect(x[0]).toBeCloseTo(-Math.sqrt(1.5), 6);
    expect(x[2]).toBeCloseTo(Math.sqrt(1.5), 6);
    expect([x[1], x[3], x[4]].map(Math.abs).every((value) => value < 1e-12)).toBe(true);
  });

  test('other encodings are read when named', async () => {
    const path = file(Buffer.from('x,y\n1,\xe4\xe0\n2,\xed\xe5\xf2\n', 'latin1'));
    expect((await load(path, {}, { format: { encoding: 'windows-1251' } })).schema.classes).toEqual(['да', 'нет']);
    const western = file(Buffer.from('x,y\n1,\x80\n2,\xe9\n', 'latin1'));
    expect((await load(western, { encoding: 'windows-1252' })).schema.classes).toEqual(['é', '€']);
  });

  test.each([
    ['Windows-1252', Buffer.from('x,y\n1,é\n', 'latin1')],
    ['Windows-1252 far down', Buffer.from(`x,y\n${'1,a\n'.repeat(40_000)}1,é\n`, 'latin1')],
    ['UTF-16 without a mark', Buffer.from('x,y\n1,a\n', 'utf16le')],
    ['a character cut in two', Buffer.from('x,y\n1,é').subarray(0, -1)],
  ])('%s is not guessed at', async (_, content) => {
    expect(await refusal(open(file(content)))).toMatch(/not valid utf-8.*Save it as UTF-8.*--data-format encoding=/);
  });

  test('a mark wins over the job, and characters may lie across chunks', async () => {
    const text = `\ufeff"x",y\n${'1,€😀\n2,é\n'.repeat(20_000)}`;
    for (const encoding of ['utf8', 'utf16le']) {
      const { schema, y } = await load(file(Buffer.from(text, encoding)), { encoding: 'windows-1251' });
      expect([schema.columns[0].name, schema.classes, y.length]).toEqual(['x', ['é', '€😀'], 40_000]);
    }
  });
});

describe('1,234', () => {
  const first = async (content, settings?, format?) => (await load(file(content), settings, { format })).x[0];

  test('is settled by any other number in the file, however late', async () => {
    const filler = '7;7;0\n'.repeat(30_000);
    expect(await first(`a;b;y\n1,234;2;0\n${filler}3;0,5;1\n`)).toBe(Math.fround(1.234));
    expect(await first(`a;b;y\n1,234;2;0\n${filler}3;0.5;1\n`)).toBe(1234);
    expect(await first('a;b;y\n1.234;2;0\n3;1.000.000;1\n')).toBe(1234);
    expect(await first('a;b;y\n1,234;2;0\n3;0,5;1\n', { features: ['a'] })).toBe(Math.fround(1.234));
  });

  test('is not settled by a code', async () => {
    const message = await refusal(open(file('a;b;y\n1,234;250.1;0\n3;9;1\n'), { categorical: ['b'] }));
    expect(message).toMatch(
      /data\.csv: line 2, column "a": "1,234" may be.*--data-format decimal=point.*dataset\.decimal/,
    );
  });

  test("is settled by the job, and the party's flag wins", async () => {
    const content = 'a,y\n"1,234",0\n3,1\n';
    expect(await refusal(open(file(content)))).toContain('may be a decimal');
    expect(await first(content, { decimal: 'point' })).toBe(1234);
    expect(await first(content, { decimal: 'point' }, { decimal: 'comma' })).toBe(Math.fround(1.234));
  });

  test('1.234 is a decimal between commas, and in doubt between semicolons', async () => {
    expect(await first('a,y\n1.234,0\n3,1\n')).toBe(Math.fround(1.234));
    expect(await refusal(open(file('a;y\n1.234;0\n3;1\n')))).toContain('may be a decimal');
  });
});

describe('formats with types', () => {
  test("Parquet's long integers, booleans, decimals and dates", async () => {
    const { x, source, schema } = await load(fixture('types.parquet'));
    expect(source.ids()).toEqual(['1152921504606846977', '1152921504606846978']);
    expect(schema.columns[2].unusedDates).toBe(true);
    expect(x).toEqual(floats(1, 1.1, 0, -20.25));
  });

  test('JSON Lines with absent keys, NaN and long ids', async () => {
    const lines = [
      '{"id":9007199254740993,"a":NaN,"y":true}',
      '{"id":2,"a":4,"b":true,"y":false}',
      '{"a":null,"b":false,"y":0}',
    ];
    const { x, y, source } = await load(file(lines.join('\n')));
    expect(source.ids()).toEqual(['9007199254740993', '2', '']);
    expect(x).toEqual([4, 0.5, 4, 1, 4, 0]);
    expect(y).toEqual([1, 0, 0]);
  });

  test('a workbook with two likely sheets needs one named', async () => {
    const path = fixture('years.xlsx');
    expect(await refusal(open(path))).toMatch(/"2023" and "2024".*--data-format sheet=/);
    expect((await load(path, { sheet: 2023 })).x).toEqual([1, 1, 2.5]);
    expect((await load(path, { sheet: 1 })).x).toEqual([1, 1, 2.5]);
    expect(await refusal(open(path, { sheet: 2024 }))).toContain('row 4, column "x": "n.d." is not a number');
    expect(await refusal(open(path, { sheet: 2025 }))).toContain('no sheet "2025"');
  });
});
