import { describe, expect, test } from 'vitest';
import { decodeDescription, encodeDescription } from '#protocol';
import { expectClose } from '../../../test/support/close.js';
import { Agreement, declareClasses } from './agreement.js';
import { findDifferences } from './differences.js';
import { schemaMismatch } from './mismatch.js';
import { withDeviations, withMeans } from './statistics.js';
import { file, load, open, penguins, refusal, registry, warningLog } from './testing/open.js';

/** Runs the whole agreement between parties named a, b, c and so on. They are listed last first, to show that order is by name. */
async function agree(paths, settings = {}, more = {}) {
  const parties = await Promise.all(paths.map((path) => open(path, { scale: 'standard', ...settings })));
  const sources = parties.map(({ source }) => source);
  const sent = sources.map(({ description }, i) => ['abc'[i], decodeDescription(encodeDescription(description))]);
  const { schema, needsStatistics } = new Agreement({ ...parties[0].options, ...more }).draft(new Map(sent.reverse()));
  if (!needsStatistics) return { schema, sources, needsStatistics };
  const summed = (under, power) =>
    sources.map((source) => source.moments(under, power)).reduce((a, b) => a.map((value, i) => value + b[i]));
  const centred = withMeans(schema, summed(schema, 1));
  return { schema: withDeviations(centred, summed(centred, 2)), sources, needsStatistics };
}

const files = (...contents) => contents.map((content) => file(content));

test('parties agree on columns, classes, categories and pooled statistics', async () => {
  const { schema, sources } = await agree(files('n,c,e,y\n1,b,,Yes\n,b,,Yes\n', 'Y, E ,C,N\nno,4,B,2\nYES,6,A,6\n'));
  expect(schema).toEqual({
    task: 'binary',
    columns: [
      { kind: 'number', name: 'n', mean: 3, deviation: Math.sqrt(14 / 3) },
      { kind: 'category', name: 'c', categories: ['A', 'b'] },
      { kind: 'number', name: 'e', mean: 5, deviation: 1 },
    ],
    standardised: true,
    rowShape: [4],
    label: 'y',
    classes: ['no', 'Yes'],
    labelShape: [],
  });
  const [a, b] = sources.map((source) => source.encode(schema).read(Uint32Array.of(1)));
  expectClose(a.x.data, [0, 0, 1, 0]);
  expectClose(b.x.data, [3 / Math.sqrt(14 / 3), 1, 0, 1]);
  expect([...a.y.data, ...b.y.data]).toEqual([1, 1]);
});

test('the task follows the classes of the whole federation', async () => {
  const task = async (labels, more?) =>
    (await agree(files(...labels.map((y) => `x,y\n1,${y}\n`)), {}, more)).schema.task;
  expect(await task([0, 1])).toBe('binary');
  expect(await task(['TRUE', 1, 'false'])).toBe('binary');
  expect(await task([0, 1], { task: 'multi' })).toBe('multi');
  expect(await task([0, 1, 2])).toBe('multi');
  expect(await refusal(task([0, 1, 2], { task: 'binary' }))).toContain('there are 3 classes');
  expect(await refusal(task([1, '1.0']))).toContain('The only class that is named is "1"');
});

test('what a job declares is taken as it is, and no statistics are asked for', async () => {
  const declared = {
    features: ['c', 'n'],
    classes: ['sick', 'healthy', 'unseen'],
    categories: { C: ['v', 'u'] },
    scaling: { n: { mean: 10, deviation: 2 } },
  };
  const paths = files('n,c,y\n14,u,healthy\n');
  const { schema, sources, needsStatistics } = await agree(paths, declared);
  const { x, y } = sources[0].encode(schema).read(Uint32Array.of(0));
  expect([needsStatistics, schema.task, [...x.data], [...y.data]]).toEqual([false, 'multi', [0, 1, 2], [1]]);
  expect(await refusal(agree(paths, { ...declared, scaling: {} }), 'job')).toContain('lacks the number column "n"');
  expect(await refusal(agree(paths, { ...declared, categories: { d: [] } }), 'job')).toContain('"d", which is not');
});

test('a warm start inherits the schema whole', async () => {
  const { schema: inherited } = await agree(files('n,c,y\n1,u,a\n3,v,b\n'));
  const warm = await agree(files('extra,c,n,y\n0,new,100,b\n'), {}, { inherited });
  expect([warm.schema, warm.needsStatistics]).toEqual([inherited, false]);
  expect(await refusal(agree(files('n,c,y\n1,u,z\n'), {}, { inherited }))).toContain('labels include "z"');
  expect(await refusal(agree(files('n,c,y\n1,u,a\n'), {}, { inherited, labels: 'values' }), 'job')).toContain('binary');
});

test.each([
  ['classes', ['a', 'b'], ['b', 'a']],
  ['features', ['n', 'c'], ['n']],
  ['categories', { c: ['u', 'V'] }, { c: ['u', 'v', 'w'] }],
  ['scaling', { n: { mean: 2, deviation: 1 } }, { n: { mean: 0, deviation: 1 } }],
  ['scale', 'standard', 'none'],
])("a warm start refuses declared %s that are not its model's", async (key, same, other) => {
  const paths = files('n,c,y\n1,u,a\n3,v,b\n');
  const { schema: inherited } = await agree(paths);
  expect((await agree(paths, { [key]: same }, { inherited })).schema).toEqual(inherited);
  expect(await refusal(agree(paths, { [key]: other }, { inherited }), 'job')).toContain(`Remove dataset.${key}`);
});

describe('a warm start holds the job against its model', () => {
  const inherited = {
    task: 'binary',
    classes: ['10', '2'],
    columns: [{ kind: 'number', name: 'n', mean: 2, deviation: 1 }],
    standardised: false,
  };
  const start = (dataset) => () => new Agreement({ dataset, task: 'auto', labels: 'classes', registry, inherited });

  test.each([
    [{ name: 'table' }],
    [{ name: 'table', ignore: ['other'], categorical: ['y'] }],
    [{ name: 'image' }],
    [{ name: 'image', class_order: 'text', group: 'n' }],
  ])('and takes %j, whatever the defaults', (dataset) => {
    expect(start(dataset)).not.toThrow();
  });

  test.each([
    ['table', 'scale', 'standard', 'scale: none'],
    ['image', 'class_order', 'natural', 'the classes "10" and "2", in this order'],
    ['table', 'categorical', ['N'], 'numbers in "N"'],
    ['table', 'ignore', ['n'], 'the column "n" as an input'],
    ...['label', 'id', 'weight', 'group'].map((key) => ['table', key, 'n', 'the column "n" as an input']),
  ])("and refuses the %s data set's %s %j", (name, key, value, held) => {
    expect(start({ name, [key]: value })).toThrow(`dataset.${key}: the model in initial_weights has ${held}`);
  });
});

describe('a party that does not fit', () => {
  test('is shown the difference', async () => {
    const [first, other, coded] = await Promise.all(
      files('age,sex,y\n1,f,0\n2,m,1\n', 'years,sex,y\n1,f,0\n', 'sex,age,y\n2,1,0\n').map((path) => open(path)),
    );
    const agreement = new Agreement(first.options);
    const reference = { party: 'north', description: first.source.description };
    expect(agreement.needsReference).toBe(true);
    expect(agreement.mismatch(first.source.description, reference)).toBeUndefined();
    expect(agreement.mismatch(other.source.description, reference)).toMatch(
      /party north.*lacks "age".*also has "years"/,
    );
    expect(agreement.mismatch(coded.source.description, reference)).toMatch(
      /"sex" holds numbers.*dataset\.categorical/,
    );
    const { schema } = agreement.draft(new Map([['north', first.source.description]]));
    expect(schemaMismatch(other.source.description, schema)).toContain('lacks "age"');
  });

  test("is found even where the first party's column is empty", async () => {
    expect(await refusal(agree(files('x,y\n,0\n', 'x,y\n1,1\n', 'x,y\nu,1\n')))).toMatch(/party c.*"x" holds text/);
  });
});

test('a party finds another unit, the server another spelling, and the islands do not differ', async () => {
  const differencesOf = async (paths, settings?) => {
    const { schema, sources } = await agree(paths, settings);
    const comparison = { dataset: { name: 'table' }, schema, log: warningLog().log };
    const found = await Promise.all(sources.map((source) => findDifferences({ ...comparison, source, whole: source })));
    return found.flat().map(({ detail }) => detail);
  };
  const masses = (unit) =>
    `mass,y\n${Array.from({ length: 20 }, (_, i) => `${(4000 + 50 * i) / unit},${i % 2}\n`).join('')}`;
  expect(await differencesOf(files(masses(1), masses(1000)))).toContainEqual(
    expect.stringMatching(/"mass" has a mean of 4\.47 and/),
  );
  expect(await refusal(agree(files('ward,y\n1,0\n', 'ward,y\n1.0,1\n'), { categorical: ['ward'] }))).toContain(
    '"1" at a, but "1.0" at b',
  );
  expect(await differencesOf(['biscoe', 'dream', 'torgersen'].map(penguins), { label: 'Species' })).toEqual([]);
});

test('with the classes declared, one island alone gets the shapes of the federation and its own scaling', async () => {
  const { schema } = await agree(['biscoe', 'dream', 'torgersen'].map(penguins), { label: 'Species' });
  const alone = await load(penguins('torgersen'), declareClasses({ name: 'table', label: 'Species' }, schema));
  expect([alone.schema.classes, alone.schema.rowShape]).toEqual([['Adelie', 'Chinstrap', 'Gentoo'], [6]]);
  expect(alone.schema.columns[0].mean).toBeLessThan(schema.columns[0].mean - 3);
});
