import { dirname } from 'node:path';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { expectClose } from '../../../../test/support/close.js';
import { Agreement } from '../agreement.js';
import { shareRows } from '../partition.js';
import { file, fixture, idx, load, open, refusal } from '../testing/open.js';

const npz = fixture('arrays.npz');
const array = (settings = {}) => ({ name: 'array', ...settings });
const range = (length) => Array.from({ length }, (_, i) => i);

function pictures(images, labels, suffix = '') {
  const path = file(images, `train-images-idx3-ubyte${suffix}`);
  if (labels) file(labels, 'train-labels-idx1-ubyte', dirname(path));
  return path;
}

test('bytes stay bytes, grey pictures get a channel axis, and classes sort as numbers', async () => {
  const { rows, x, y, schema } = await load(npz, array());
  expect([rows.x.dtype, rows.x.shape, x]).toEqual(['uint8', [4, 1, 2, 3], range(24)]);
  expect([schema.classes, y]).toEqual([
    ['2', '10'],
    [1, 0, 0, 1],
  ]);
});

test.each(['i1', '<i2', '>u2', '>i4', '<u4', '<i8', '>u8', '<f2', '>f4', '<f8', 'columns'])(
  'reads the array %s',
  async (name) => {
    const { rows, x } = await load(npz, array(), { format: { x: name } });
    expect([rows.x.dtype, rows.x.shape, x]).toEqual(['float32', [4, 2, 3], range(24)]);
  },
);

test('booleans, text labels, several targets and a declared shape', async () => {
  const { x, y, schema } = await load(npz, array({ x: 'flags', y: 'names', shape: [6] }));
  expect([x, y, schema.classes, schema.rowShape]).toEqual([
    range(24).map((i) => i % 2),
    [1, 0, 0, 1],
    ['gas', 'Öl'],
    [6],
  ]);
  const { rows, source } = await load(npz, array({ y: 'targets' }), { labels: 'values' });
  expect([rows.y.shape, [...rows.y.data], source.description.classes]).toEqual([
    [4, 2],
    [0.5, 1, 2, 3, 4, 5, 6, 7],
    [],
  ]);
});

test('colour pictures are read channels first, and scaled by channel', async () => {
  const { x, schema } = await load(npz, array({ x: 'colour' }));
  expect([schema.rowShape, x.slice(0, 3), x[10]]).toEqual([[3, 5, 2], [0, 3, 6], 1]);
  expect((await load(npz, array({ x: 'colour', channels: 'first' }))).schema.rowShape).toEqual([5, 2, 3]);
  const scaled = await load(npz, array({ x: 'colour', scale: 'standard' }));
  expectClose(
    scaled.schema.columns.map(({ mean }) => mean * 255),
    [58.5, 59.5, 60.5],
  );
  expectClose([scaled.x[0], scaled.x[10]], Array(2).fill(-58.5 / (3 * Math.sqrt((40 ** 2 - 1) / 12))));
});

test('scaling fills gaps and keeps the spread of large values', async () => {
  const { x } = await load(npz, array({ x: 'gaps', scale: 'standard' }));
  expectClose(x, [-Math.sqrt(1.5), 0, 0, 0, Math.sqrt(1.5), 0, 0, 0]);
});

test('the labels of an .npy or IDX file are found by name', async () => {
  const { x, y, schema } = await load(fixture('X_train.npy'), array());
  expect([x, y, schema.classes]).toEqual([range(24), [1, 0, 0, 1], ['0', '1']]);
  const gzipped = await load(pictures(gzipSync(idx([2, 2, 2], range(8))), idx([2], [7, 3]), '.gz'), array());
  expect([gzipped.x, gzipped.y, gzipped.schema.rowShape]).toEqual([range(8), [1, 0], [1, 2, 2]]);
});

test('a share is exactly its rows, across chunks and in column-major order', async () => {
  const labels = range(300).map((row) => row % 3);
  const pixels = range(300 * 784).map((i) => (i * 7 + Math.floor(i / 784)) % 251);
  const share = { partition: { kind: 'dirichlet', alpha: 1 }, parties: 3, index: 1, seed: 4 };
  const own = [...shareRows(share, 300, labels)];
  const { x, y } = await load(pictures(idx([300, 28, 28], pixels), idx([300], labels)), array({ classes: [0, 1, 2] }), {
    share,
  });
  expect(x).toEqual(own.flatMap((row) => pixels.slice(row * 784, (row + 1) * 784)));
  expect(y).toEqual(own.map((row) => labels[row]));

  const half = { partition: { kind: 'iid' }, parties: 2, index: 0, seed: 1 };
  const columns = await load(npz, array({ x: 'columns', classes: [2, 10] }), { share: half });
  expect(columns.x).toEqual([...shareRows(half, 4)].flatMap((row) => range(6).map((i) => 6 * row + i)));
});

test("predict needs no labels, but it needs the model's shape", async () => {
  const { schema } = await load(npz, array());
  const request = { purpose: 'predict', schema, keep: ['y'] };
  expect((await load(npz, array(), request)).source.kept('y')).toEqual(['10', '2', '2', '10']);
  expect((await load(pictures(idx([1, 2, 3], range(6))), array(), request)).source.labelled).toBe(false);
  expect(await refusal(load(pictures(idx([1, 3, 2], range(6))), array(), request))).toMatch(/\[1, 3, 2\].*\[1, 2, 3\]/);
});

test('one-hot labels are classes, and any other rows of labels stay numbers', async () => {
  const labelled = (...labels) => pictures(idx([3, 1, 1], [1, 2, 3]), idx([3, 3], labels.flat()));
  const { y, schema } = await load(labelled([0, 0, 1], [1, 0, 0], [0, 1, 0]), array());
  expect(y.map((position) => schema.classes[position])).toEqual(['2', '0', '1']);
  for (const odd of [
    [0, 0, 0],
    [1, 0, 1],
  ]) {
    const path = labelled([0, 0, 1], odd, [0, 1, 0]);
    expect(await refusal(open(path, array()))).toMatch(/at index 1 are not one-hot.*task: regression/);
    expect((await load(path, array(), { labels: 'values' })).y).toEqual([0, 0, 1, ...odd, 0, 1, 0]);
  }
});

test('bytes and other types mix neither among parties nor with a model', async () => {
  const [bytes, wide] = [array({ shape: [6] }), array({ shape: [6], x: '<i8' })];
  const [a, b] = [await open(npz, bytes), await open(npz, wide)];
  const parties = new Map(Object.entries({ a: a.source.description, b: b.source.description }));
  expect(() => new Agreement(a.options).draft(parties)).toThrow(/party b .*party a are unsigned bytes.*as uint8/);
  const against = async (own, model) =>
    refusal(load(npz, own, { purpose: 'evaluate', schema: (await load(npz, model)).schema }));
  expect(await against(wide, bytes)).toMatch(/the model are unsigned bytes.*as uint8/);
  expect(await against(bytes, wide)).toMatch(/Its values are unsigned bytes.*as float32/);
});

test.each([
  ['a missing array', () => [npz, { x: 'images' }], /no array "images", only "x".*--data-format x=/],
  ['pickled objects', () => [npz, { y: 'objects' }], /the type "\|O"/],
  ['text as inputs', () => [npz, { x: 'names' }], /holds text/],
  ['soft labels as classes', () => [npz, { y: 'targets' }], /at index 0 are not one-hot.*task: regression/],
  ['an undeclared class', () => [npz, { classes: [2, 3] }], /the label "10" is not one of/],
  ['NaN without scaling', () => [npz, { x: 'gaps' }], /NaN in the row at index 1/],
  ['a shape of another size', () => [npz, { shape: [5] }], /cannot be read as dataset\.shape/],
  ['no labels file', () => [pictures(idx([1, 1, 1], [0]))], /beside it as "train-labels-idx1-ubyte"/],
  [
    'too few labels',
    () => [pictures(idx([2, 1, 1], [0, 0]), idx([1], [0]))],
    /has 2 rows, but the labels file .* has 1/,
  ],
  ['a short file', () => [pictures(idx([2, 2, 2], range(7)), idx([2], [0, 1]))], /cut short/],
  ['a header that claims gigabytes', () => [pictures(idx([2, 30_000, 30_000], [0]), idx([2], [0, 1]))], /cut short/],
  ['a table', () => [file('a,y\n1,0\n')], /not a NumPy or IDX array/],
])('%s is refused', async (_, make, expected) => {
  const [path, settings] = make();
  expect(await refusal(open(path, array(settings)))).toMatch(expected);
});
