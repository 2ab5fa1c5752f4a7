import { cpSync, mkdirSync, readFileSync, symlinkSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { crc32 } from 'node:zlib';
import { describe, expect, it } from 'vitest';
import { loggerFrom, Random } from '#core';
import { scratch } from '../../../../test/support/scratch.js';
import { Agreement } from '../agreement.js';
import { file, load, open, refusal } from '../testing/open.js';
import { planes, writePicture } from '../testing/pictures.js';

const IMAGE = { name: 'image' };
const CLASSES = { ...IMAGE, classes: ['a', 'b'] };
const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
const PILLOW = JSON.parse(readFileSync(fixture('pillow.json'), 'utf8'));

/** A folder whose class `a` holds these fixtures. */
function folderOf(...names) {
  const folder = scratch();
  for (const name of names) cpSync(fixture(name), join(folder, 'a', name));
  return folder;
}

/** A folder of 4 by 4 grey pictures, each with values of its own. */
async function imageFolder(names, folder = scratch()) {
  for (const [i, name] of names.entries()) await writePicture(join(folder, name), [4, 4], (y, x) => 10 * i + 4 * y + x);
  return folder;
}

it("scales as a warm start's schema says, if the job is silent", async () => {
  const folder = await imageFolder(['a/1.png', 'b/2.png']);
  const { schema, x } = await load(folder, { ...IMAGE, scale: 'standard' });
  expect((await load(folder, { ...IMAGE, scale: undefined }, { schema })).x).toEqual(x);
});

describe('decoding', () => {
  it.each(Object.keys(PILLOW))('reads %s as Pillow does', async (name) => {
    const { x, schema } = await load(folderOf(name), { ...CLASSES, mode: 'rgb' });
    expect(schema.rowShape).toEqual([3, 4, 6]);
    const gaps = [...Buffer.from(PILLOW[name], 'hex')].map((value, i) => Math.abs(value - x[i]));
    expect(Math.max(...gaps)).toBeLessThanOrEqual(/jpe?g/i.test(name) ? 1 : 0);
  });

  it('is grey if every picture is, and turns colour grey as Pillow does', async () => {
    const grey = await load(folderOf('grey-alpha.png', 'grey.png'), CLASSES);
    expect(grey.schema.rowShape).toEqual([1, 4, 6]);
    expect((await load(folderOf('colour.PNG'), { ...CLASSES, mode: 'grey' })).x).toEqual(grey.x.slice(24));
    expect((await load(folderOf('grey.png', 'palette.png'), CLASSES)).schema.rowShape[0]).toBe(3);
  });

  it.each(['deep.png', 'deep.tif'])('keeps all 16 bits of %s, beside pictures of 8', async (name) => {
    const { x } = await load(folderOf(name, 'grey.png'), CLASSES);
    expect(x.slice(0, 24).map((value) => Math.round(value * 65535))).toEqual(
      planes([4, 6], (y, at) => 1000 + 7 * at + y),
    );
    expect(x.slice(24).map((value) => Math.round(value * 255))).toEqual((await load(folderOf('grey.png'), CLASSES)).x);
  });

  it('lays what is transparent on the background', async () => {
    const folder = scratch();
    await writePicture(join(folder, 'a/a.png'), [1, 2, 4], (_, x, channel) => (channel === 3 ? 255 * x : 100));
    expect((await load(folder, { ...CLASSES, mode: 'grey' })).x).toEqual([0, 100]);
    expect((await load(folder, { ...CLASSES, mode: 'grey', background: 'white' })).x).toEqual([255, 100]);
  });

  it('crops the middle as torchvision does, after turning, and pads a small picture', async () => {
    const folder = scratch();
    await writePicture(join(folder, 'a/a.png'), [5, 9], (y, x) => 1 + 10 * y + x);
    // Of the halves 1.5 and 2.5, Python rounds both to 2.
    const wanted = planes([2, 4], (y, x) => 1 + 10 * (y + 2) + x + 2);
    expect((await load(folder, { ...CLASSES, center_crop: true, center_crop_shape: [2, 4] })).x).toEqual(wanted);
    expect((await load(folder, { ...CLASSES, center_crop: [2, 4], augment: { crop: 1 } })).x).toEqual(wanted);
    expect((await load(folder, { ...CLASSES, center_crop: [8, 1] })).x).toEqual([0, 5, 15, 25, 35, 45, 0, 0]);
    const { x } = await load(folderOf('photo.JPG', 'turned.jpeg'), { ...CLASSES, center_crop: [2, 4] });
    x.slice(0, 24).forEach((value, i) => expect(Math.abs(value - x[24 + i])).toBeLessThan(5));
  });

  it('resizes the shorter side and keeps the middle, or stretches to a size', async () => {
    const folder = scratch();
    await writePicture(join(folder, 'a/a.png'), [16, 48], (_, x) => (x < 12 || x >= 36 ? 0 : 200));
    expect((await load(folder, { ...CLASSES, resize: 8 })).x).toEqual(planes([8, 8], () => 200));
    const { x } = await load(folder, { ...CLASSES, resize: [1, 12] });
    expect([x.length, x[0], x[5], x[11]]).toEqual([12, 0, 200, 0]);
  });
});

describe('a folder of classes', () => {
  it('finds pictures at any depth, in any case and behind links, and counts the strays', async () => {
    const folder = await imageFolder(['10/b.PNG', '2/deeper/a.png', '2/z.webp']);
    for (const stray of ['.DS_Store', '2/._z.png', '2/Thumbs.db']) file('junk', stray, folder);
    symlinkSync(folder, join(folder, '2/loop'));
    const said = [];
    const log = loggerFrom((_, message) => said.push(message));
    const { source, schema, y } = await load(folder, IMAGE, { log });
    expect(source.ids()).toEqual(['10/b.PNG', '2/deeper/a.png', '2/z.webp']);
    expect([schema.classes, y]).toEqual([
      ['2', '10'],
      [1, 0, 0],
    ]);
    expect(said.join()).toContain('Skipped 3 stray files');
    expect((await load(folder, { ...IMAGE, class_order: 'text' })).schema.classes).toEqual(['10', '2']);
    expect((await load(folder, { ...IMAGE, file_suffix: '.png' })).source.rows).toBe(2);
  });

  it('agrees on the classes of all parties, and tells one whose pictures differ what to set', async () => {
    const north = await open(await imageFolder(['Cat/a.png', 'dog/a.png']), IMAGE);
    const south = await open(await imageFolder(['cat/a.png', 'bird/a.png']), IMAGE);
    const agreement = new Agreement(north.options);
    const descriptions = new Map(
      Object.entries({ north, south }).map(([name, { source }]) => [name, source.description]),
    );
    const { schema } = agreement.draft(descriptions);
    expect(schema.classes).toEqual(['bird', 'Cat', 'dog']);
    expect([...(await south.source.encode(schema).read(Uint32Array.of(0, 1))).y.data]).toEqual([0, 1]);
    const { source } = await open(folderOf('colour.PNG'), IMAGE);
    expect(agreement.mismatch(source.description, { party: 'north', description: north.source.description })).toMatch(
      /dataset\.mode and dataset\.resize/,
    );
  });

  const png = readFileSync(fixture('colour.PNG'));
  const huge = Buffer.from(png);
  for (const at of [16, 20]) huge.writeUInt32BE(50_000, at);
  huge.writeUInt32BE(crc32(huge.subarray(12, 29)), 29);

  const jpeg = readFileSync(fixture('photo.JPG'));
  const [tables, scan] = [jpeg.indexOf('ffdb', 'hex'), jpeg.indexOf('ffda', 'hex')];
  const padded = Buffer.concat([jpeg.subarray(0, tables), Buffer.alloc(3), jpeg.subarray(tables)]);

  it.each([
    ['stray bytes', padded],
    ["the scan parameters of Samsung's cameras", Buffer.from(jpeg).fill(0, scan + 12, scan + 13)],
  ])('reads a JPEG whose header has %s', async (_, content) => {
    const folder = folderOf('photo.JPG');
    const { x } = await load(folder, CLASSES);
    for (let i = 0; i < 7; i++) writeFileSync(join(folder, `a/${i}.jpg`), content);
    expect((await load(folder, CLASSES)).x).toEqual(new Array(8).fill(x).flat());
  });

  it.each([
    ['an empty file', '', /bad\.png: the file is empty/],
    ['a web page', '<html>', /bad\.png: it is no PNG/],
    ['a PNG that is cut short', png.subarray(0, 60), /bad\.png: the picture is damaged/],
    ['a JPEG that is cut short', jpeg.subarray(0, -30), /bad\.png: the picture is damaged/],
    ['an absurd size', huge, /bad\.png: it has more than 268,435,456 pixels/],
    ['a raster', readFileSync(fixture('../../raster/fixtures/same/float-predictor.tif')), /bad\.png: .*as a raster/],
    [
      'a fourth band that is not alpha',
      readFileSync(fixture('../../raster/fixtures/infrared.tif')),
      /bad\.png: it has 4 bands.*as a raster/,
    ],
    ['a JPEG with a flawed header that is also cut short', padded.subarray(0, -30), /bad\.png: the picture is damaged/],
  ])('names %s before training', async (_, content, message) => {
    const folder = folderOf('alpha.png');
    writeFileSync(join(folder, 'a/bad.png'), content);
    expect(await refusal(open(folder, IMAGE))).toMatch(message);
  });

  it('refuses what is probably a mistake', async () => {
    expect(await refusal(open(await imageFolder(['a/z.png'], folderOf('grey.png')), IMAGE))).toMatch(
      /z\.png: it is 4 high and 4 wide.*dataset\.resize/,
    );
    expect(await refusal(open(await imageFolder(['a/a.png', 'b.png']), IMAGE))).toMatch(
      /no class folder holds 1 picture: "b.png"/,
    );
    expect(await refusal(open(await imageFolder(['train/a/a.png', 'test/a/a.png']), IMAGE))).toMatch(/look like parts/);
    expect(await refusal(open(scratch(), IMAGE))).toMatch(/holds no picture/);
    expect(await refusal(open(folderOf('grey.png'), { ...IMAGE, augment: { turn: true } }))).toMatch(
      /needs square rows/,
    );
    expect(await refusal(open(scratch(), { ...IMAGE, float64: true }), 'job')).toMatch(/float32/);
    expect(await refusal(open(scratch(), { ...IMAGE, cache: 1 }), 'job')).toMatch(/cache/);
    expect(await refusal(open(scratch(), IMAGE, { format: { cache: 'big' } }), 'usage')).toMatch(/megabytes/);
  });

  it('has a fingerprint that survives copying, but not another picture or label', async () => {
    const print = async (folder) => (await open(folder, IMAGE)).source.fingerprint();
    const first = await print(await imageFolder(['a/1.png', 'b/2.png', 'b/3.png']));
    expect(await print(await imageFolder(['a/1.png', 'b/2.png', 'b/3.png']))).toBe(first);
    expect(await print(await imageFolder(['a/1.png', 'a/2.png', 'b/3.png']))).not.toBe(first);
    expect(await print(await imageFolder(['a/1.png', 'b/3.png', 'b/2.png']))).not.toBe(first);
  });
});

describe('a table of file names', () => {
  it('finds files by path or name, with or without a suffix, and reads numbers and groups', async () => {
    const folder = await imageFolder(['scans/one.png', 'scans/two.png', 'three.PNG', 'unlisted.png']);
    const table = file('Image;Age;Patient\nscans\\two.png;3,5;p\nthree;40;q\none.png;7;P\n', 'labels.csv', folder);
    const { source, x, y } = await load(table, { ...IMAGE, label: 'age', group: 'patient' }, { labels: 'values' });
    expect(source.ids()).toEqual(['scans/two.png', 'three.PNG', 'scans/one.png']);
    expect([[x[0], x[16], x[32]], y, [...source.groups()]]).toEqual([
      [10, 20, 0],
      [3.5, 40, 7],
      [0, 1, 0],
    ]);
  });

  it('leaves out the rows without a label, and needs no header', async () => {
    const table = file('a.png,x\nb.png,\nc.png,y\n', 'labels.csv', await imageFolder(['a.png', 'b.png', 'c.png']));
    const { source, warnings } = await open(table, { ...IMAGE, header: 'none', file: 1, label: 2 });
    expect(source.ids()).toEqual(['a.png', 'c.png']);
    expect(warnings).toEqual([expect.stringContaining('1 row without a label, first on line 2')]);
  });

  it.each([
    ['a.png,x\nb.png,\n', /line 3.*has no label/],
    ['a.png,x\na,y\n', /"a.png" is listed twice/],
    ['a.png,x\nc,y\n', /"c" could be "one\/c.png" or "two\/c.png"/],
    ['a.png,x\n../outside.png,y\n', /lacks 1 picture that the table names: "..\/outside.png"/],
  ])('refuses %j', async (rows, message) => {
    const folder = await imageFolder([
      'outside.png',
      ...['a.png', 'b.png', 'one/c.png', 'two/c.png'].map((name) => `in/${name}`),
    ]);
    expect(await refusal(open(file(`file,label\n${rows}`, 'in/labels.csv', folder), IMAGE))).toMatch(message);
  });

  it("takes a table's format keys from the job, and names the groups of validation data that has them", async () => {
    const table = file(
      'file:label:patient\na:1,250:7.0\nb:2,500:7\n',
      'labels.csv',
      await imageFolder(['a.png', 'b.png']),
    );
    const settings = { ...IMAGE, separator: ':', decimal: 'comma', group: 'patient' };
    const { source, y } = await load(table, settings, { labels: 'values' });
    expect([y, source.groupNames()]).toEqual([
      [1.25, 2.5],
      ['7', '7'],
    ]);
    const held = (group) => open(table, { ...settings, group }, { labels: 'values', purpose: 'evaluate' });
    expect((await held('patient')).source.groupNames()).toEqual(['7', '7']);
    expect((await held('ward')).source.groupNames()).toBeUndefined();
  });

  it("takes the pictures' folder from the party", async () => {
    const folder = await imageFolder(['a.png', 'b.png']);
    mkdirSync(join(folder, 'tables'));
    const table = file('file,label\nb,1.0\na,2\n', 'tables/labels.csv', folder);
    expect((await load(table, IMAGE, { format: { folder } })).schema.classes).toEqual(['1', '2']);
  });
});

describe('streaming', () => {
  const NAMES = ['a/1.png', 'a/2.png', 'b/3.png', 'b/4.png'];

  it('standardises each channel over the rows that it is asked about', async () => {
    const { source, schema, x } = await load(await imageFolder(NAMES), { ...IMAGE, scale: 'standard' });
    expect(255 * schema.columns[0].mean).toBeCloseTo(22.5, 9);
    expect(x.reduce((sum, value) => sum + value * value, 0) / x.length).toBeCloseTo(1, 5);
    expect([...(await source.moments(schema, 1, Uint32Array.of(0)))]).toEqual([
      16,
      expect.closeTo((16 * -15) / 255, 9),
    ]);
  });

  it('augments a row the same whatever the cache, the order and the calls', async () => {
    const folder = await imageFolder(NAMES);
    const settings = { ...IMAGE, augment: { flip: 'both', turn: true, crop: 1, brightness: 0.3 } };
    const [cached, streamed] = [await load(folder, settings), await load(folder, settings, { format: { cache: '0' } })];
    expect(streamed.x).toEqual((await load(folder, IMAGE)).x);
    const read = async ({ data }, epoch, ...rows) => [
      ...(await data.read(Uint32Array.from(rows), new Random(epoch))).x.data,
    ];
    const together = await read(cached, 1, 3, 0, 2);
    streamed.data.expect(Uint32Array.of(0, 2, 3));
    const [first, second] = [await read(streamed, 1, 0, 2), await read(streamed, 1, 3)];
    expect([...second, ...first]).toEqual(together);
    expect(await read(cached, 2, 3, 0, 2)).not.toEqual(together);
  });
});
