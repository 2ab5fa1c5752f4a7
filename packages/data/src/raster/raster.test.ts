import { cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { describe, expect, it } from 'vitest';
import { Random } from '#core';
import { scratch } from '../../../../test/support/scratch.js';
import { Agreement } from '../agreement.js';
import { positionsFrom } from '../positions.js';
import { load, open, refusal } from '../testing/open.js';
import { planes, writeScene } from '../testing/pictures.js';
import { Chunks } from './chunks.js';
import { readHeader } from './header.js';
import { blockOf, bytesOf, layersOf, withUnpacking } from './layout.js';
import { findScenes } from './scenes.js';
import { ownSettings, rasterSettings } from './settings.js';
import { Windows } from './worker/windows.js';

const fixture = (name) => fileURLToPath(new URL(`fixtures/${name}`, import.meta.url));
/** As in fixtures/make.py. */
const valueAt = (y, x, band) => 1 + ((7 * x + 3 * y * y + 40 * band) % 120);
const WHOLE = { name: 'raster', chunk: [21, 37] };
const restoring = (path, settings, request) =>
  load(path, { ...WHOLE, target: 'input', ...settings }, { labels: 'values', ...request });
const all = (data, epoch) => data.read(positionsFrom(0, data.rows), epoch);

/** A scene whose one band is each pixel's number, and whose label is that number's remainder by 3. */
async function numbered(height, width, { folder = scratch(), name = 'scene', from = 0, gap = () => false } = {}) {
  const number = (y, x) => from + y * width + x;
  await writeScene(join(folder, `${name}_labels.tif`), [height, width], (y, x) => number(y, x) % 3);
  return writeScene(join(folder, `${name}.tif`), [height, width], (y, x) => (gap(y, x) ? NaN : number(y, x)));
}

/** The numbers of the pixels that count in a source of such scenes. */
async function pixelsOf(source, schema) {
  const { x, y } = await all(await source.encode(schema));
  return [...x.data].filter((_, i) => y.data[i] >= 0);
}

describe('files that GDAL wrote', () => {
  it.each(readdirSync(fixture('same')))('reads %s, directly and unpacked', async (name) => {
    const path = fixture(`same/${name}`);
    expect((await restoring(path)).x).toEqual(planes([21, 37, 3], valueAt));
    const input = { layout: (await readHeader(path)).layout, bands: [2, 0], unpacked: true };
    const windows = new Windows(0);
    const { bands } = await windows.read(
      { height: 21, width: 37, input, masks: [] },
      { top: 3, left: 14, height: 18, width: 23 },
    );
    windows.close();
    expect([...bands]).toEqual(planes([18, 23, 2], (y, x, band) => valueAt(y + 3, x + 14, 2 - 2 * band)));
  });

  it('reads JPEG as RGB, and LZW beyond one table of codes', async () => {
    const { x } = await restoring(fixture('jpeg.tif'));
    const wanted = planes([21, 37, 3], (y, at, band) => 60 + 2 * at + y + 30 * band);
    expect(wanted.reduce((sum, value, i) => sum + Math.abs(value - x[i]), 0) / x.length).toBeLessThan(2);
    const long = await restoring(fixture('long-lzw.tif'), { chunk: 96 });
    expect(long.x).toEqual(planes([96, 96], (y, at) => Math.floor((96 * y + at) ** 2 / 7) % 251));
  });

  it.each(readdirSync(fixture('gaps')).filter((name) => name.endsWith('.tif')))(
    'finds where %s has no data',
    async (name) => {
      const path = fixture(`gaps/${name}`);
      const { x, y } = await restoring(path);
      const where = (fill) =>
        planes([21, 37, 3], (row, at, band) => (row < 16 && at < 16 ? fill : valueAt(row, at, band)));
      expect([x, y]).toEqual([where(0), where(NaN)]);
      expect((await restoring(path, { chunk: 16 })).source.rows).toBe(5);
    },
  );

  it('lets the job or the party choose bands and the no-data value', async () => {
    expect((await restoring(fixture('gaps/alpha.tif'), { bands: [4] })).y.slice(15, 17)).toEqual([0, 255]);
    const format = { bands: '2', nodata: 'none' };
    expect((await restoring(fixture('gaps/value.tif'), {}, { format })).y.slice(15, 17)).toEqual([
      -9999,
      valueAt(0, 16, 1),
    ]);
    expect(await refusal(restoring(fixture('jpeg.tif'), { bands: [4] }))).toMatch(/3 bands, and so no band 4/);
  });

  const withLabels = (name) => load(fixture('same/strips.tif'), WHOLE, { format: { labels: `../labels/${name}.tif` } });

  it.each(['one-bit', 'as-points'])('takes the label raster %s', async (name) => {
    expect((await withLabels(name)).y).toEqual(planes([21, 37], (y, x) => Number(valueAt(y, x, 0) > 60)));
  });

  it("has no label under the label raster's mask", async () => {
    const { x, y } = await withLabels('masked');
    expect(y).toEqual(planes([21, 37], (row, at) => (row < 16 && at < 16 ? -1 : Number(valueAt(row, at, 0) > 60))));
    expect(x).toEqual(planes([21, 37, 3], valueAt));
  });

  it('says that further pages and world files are not read, and refuses a stale mask', async () => {
    const folder = scratch();
    const notes = async (path) =>
      (await findScenes(path, ownSettings({ settings: rasterSettings.parse({}) }), false)).notes;
    expect(await notes(fixture('gaps/mask-after-overviews.tif'))).toEqual([]);
    expect(await notes(fixture('pages.tif'))).toEqual([expect.stringMatching(/pages\.tif has several pages/)]);
    await writeScene(join(folder, 'a.tif'), [4, 4], () => 1, { geoTags: new Map() });
    writeFileSync(join(folder, 'a.tfw'), '30\n0\n0\n-30\n15\n-15\n');
    expect((await notes(folder)).at(-1)).toMatch(/a\.tif has its coordinates in a file beside it/);
    cpSync(fixture('gaps/mask-beside.tif.msk'), join(folder, 'a.tif.msk'));
    expect(await refusal(notes(folder))).toMatch(/a\.tif\.msk: the mask has another size/);
  });

  it.each([
    ['narrow', /narrow\.tif: it is 36 by 21 pixels, but its scene .* is 37 by 21/],
    ['shifted', /from \(288790.5, 9120760.75\).* but its scene .* from \(288776.25, 9120760.75\)/],
    ['other-zone', /EPSG:31984.* but its scene .*EPSG:31985/],
    ['../jpeg', /it has 3 bands, but a label raster has one/],
    ['absent', /has no label raster at .*absent\.tif/],
  ])('refuses the label raster %s', async (name, message) => expect(await refusal(withLabels(name))).toMatch(message));

  it('names a file that is damaged, or compressed in another way', async () => {
    const [bytes, path] = [readFileSync(fixture('same/float-predictor.tif')), join(scratch(), 'bad.tif')];
    for (const content of [
      bytes.subarray(0, 9),
      bytes.subarray(0, -10),
      Buffer.from(bytes).fill(7, bytes.length - 90),
    ]) {
      writeFileSync(path, content);
      expect(await refusal(restoring(path))).toMatch(/bad\.tif: the GeoTIFF is damaged or cut short/);
    }
    expect(await refusal(restoring(fixture('lerc.tif')))).toMatch(/lerc\.tif: .*gdal_translate/);
    expect(await refusal(restoring(fixture('make.py')))).toMatch(/it is no GeoTIFF/);
  });

  it('has one fingerprint for the same values in any layout', async () => {
    const print = async (name) => (await restoring(fixture(name), { chunk: 8 })).source.fingerprint();
    expect(await print('same/strips.tif')).toBe(await print('same/float-predictor.tif'));
    expect(await print('same/strips.tif')).not.toBe(await print('gaps/nan.tif'));
  });
});

describe('chunks', () => {
  const RASTER = { name: 'raster', chunk: 8 };

  it('lie a stride apart, cover the edges, skip empty ones, and do not overlap for measuring', async () => {
    const path = await numbered(14, 18, { gap: (y, x) => y < 9 && x < 13 });
    const { rows, schema, data } = await load(path, { ...RASTER, overlap: 4 });
    expect([rows.x.shape, rows.y.shape, data.overlaps]).toEqual([[10, 1, 8, 8], [10, 8, 8], true]);
    const { source } = await open(path, { ...RASTER, stride: 4 }, { purpose: 'evaluate' });
    const present = planes([14, 18], (y, x) => (y < 9 && x < 13 ? [] : y * 18 + x)).flat();
    expect((await pixelsOf(source, schema)).sort((a, b) => a - b)).toEqual(present);
  });

  it('are scaled by statistics of the pixels that count, each once', async () => {
    const path = await writeScene(join(scratch(), 'a.tif'), [20, 20, 2], (y, x, band) =>
      y === 0 ? NaN : 1e7 * band + (x % 2) * 4,
    );
    const { schema, x } = await restoring(path, { chunk: 8, overlap: 3, scale: 'standard' });
    expect(schema.columns.map(({ mean, deviation }) => [mean, deviation])).toEqual([
      [2, 2],
      [1e7 + 2, 2],
    ]);
    expect(new Set(x)).toEqual(new Set([0, -1, 1]));
  });

  it('are augmented together with their labels, and brightened without them', async () => {
    const path = await numbered(16, 16);
    const moved = await load(path, { ...RASTER, augment: { flip: 'both', turn: true, crop: 2 } });
    const { x, y } = await all(moved.data, new Random(1));
    expect([...x.data]).not.toEqual(moved.x);
    expect(y.data).toContain(-1);
    expect([...y.data].every((label, i) => (label < 0 ? x.data[i] === 0 : x.data[i] % 3 === label))).toBe(true);
    expect([...(await moved.data.read(Uint32Array.of(2), new Random(1))).x.data]).toEqual([
      ...x.data.subarray(128, 192),
    ]);
    const lit = await load(path, { ...RASTER, augment: { brightness: 0.5 } });
    const bright = await all(lit.data, new Random(1));
    expect([...bright.y.data]).toEqual(lit.y);
    expect(bright.x.data[1]).not.toBe(1);
    expect(bright.x.data[5]).toBeCloseTo(5 * bright.x.data[1], 5);
  });

  it('come from every scene of a folder, whose band counts must agree, as must the parties', async () => {
    const folder = scratch();
    await numbered(8, 8, { folder, name: 'a' });
    await numbered(8, 16, { folder, name: 'more/b', from: 64 });
    const { source, schema } = await load(folder, RASTER);
    expect(new Set(await pixelsOf(source, schema)).size).toBe(192);
    expect((await restoring(folder, { chunk: 8 })).source.rows).toBe(3);
    cpSync(fixture('jpeg.tif'), join(folder, 'c.TIF'));
    expect(await refusal(restoring(folder, { chunk: 8 }))).toMatch(/c\.TIF has 3 bands, but a\.tif has 1/);
    const other = await open(fixture('same/strips.tif'), RASTER, { format: { labels: '../labels/one-bit.tif' } });
    const reference = { party: 'north', description: source.description };
    expect(new Agreement(other.options).mismatch(other.source.description, reference)).toMatch(
      /3 bands, but the data of party north has 1/,
    );
  });

  it('are dealt to simulated parties without sharing a pixel', async () => {
    const path = await numbered(30, 9);
    const { schema } = await load(path, RASTER);
    const dealt = [];
    for (const index of [0, 1, 2]) {
      const share = { partition: { kind: 'iid' }, parties: 3, index, seed: 1 };
      dealt.push(...(await pixelsOf((await open(path, RASTER, { share })).source, schema)));
    }
    expect(dealt.sort((a, b) => a - b)).toEqual([...positionsFrom(0, 270)]);
  });

  it('hold out a region that no training chunk, and no statistic, touches', async () => {
    const path = await numbered(83, 10, { gap: (y) => y < 3 });
    const settings = { ...RASTER, stride: 3 };
    const { source, schema } = await load(path, settings);
    const starts = new Set();
    for (let seed = 0; seed < 12; seed++) {
      const { train, validation } = source.split(0.3, new Random(seed));
      const [trained, held] = [new Set(await pixelsOf(train, schema)), await pixelsOf(validation, schema)];
      expect(held.filter((pixel) => trained.has(pixel))).toEqual([]);
      expect(new Set(held).size).toBe(held.length);
      expect(Math.abs(held.length / 800 - 0.3)).toBeLessThan(0.06);
      expect(trained.size).toBeGreaterThan(0.5 * 800);
      const [count, sum] = train.moments({ columns: [{ kind: 'number', mean: 0 }] }, 1);
      expect([count, sum]).toEqual([
        800 - held.length,
        expect.closeTo((800 * (30 + 829)) / 2 - held.reduce((a, b) => a + b), 6),
      ]);
      starts.add(held[0]);
    }
    expect(starts.size).toBeGreaterThan(3);
  });

  it('refuse settings and labels that cannot work', async () => {
    const path = await numbered(8, 8);
    for (const [settings, message] of [
      [{ overlap: 8 }, /less than chunk/],
      [{ overlap: 1, stride: 2 }, /only one/],
      [{ labels: '../elsewhere.tif' }, /within the scene's folder/],
      [{ target: 'input' }, /MSELoss/],
    ]) {
      expect(await refusal(open(path, { ...RASTER, ...settings }), 'job')).toMatch(message);
    }
    expect(await refusal(open(path, { ...RASTER, classes: [0, 1] }))).toMatch(/"2" is not one of the classes/);
    expect((await load(path, { ...RASTER, label_nodata: 2 })).schema.classes).toEqual(['0', '1']);
    await writeScene(path.replace('.tif', '_labels.tif'), [8, 8], () => 0.5);
    expect(await refusal(open(path, RASTER))).toMatch(/scene_labels\.tif: it has the label 0.5/);
    await writeScene(path, [8, 8], () => NaN);
    expect(await refusal(open(path, RASTER))).toMatch(/no chunk has a pixel with data/);
  });
});

describe('a scene far larger than the cache', () => {
  const [HEIGHT, WIDTH] = [8192, 8192];
  const layer = (block, bands, bits) => ({
    layout: { height: HEIGHT, width: WIDTH, bands, bits, block, tiled: block.width < WIDTH, compression: 8 },
    bands: [...positionsFrom(0, bands)],
  });
  const [TILES, STRIPS] = [
    { height: 256, width: 256 },
    { height: 1, width: WIDTH },
  ];

  it.each([
    ['tiles', TILES, TILES, 64, 1],
    ['tiles under overlapping chunks', TILES, TILES, 48, 2.3],
    ['strips', STRIPS, STRIPS, 64, 1],
    ['strips under overlapping chunks', STRIPS, STRIPS, 48, 1.6],
    ['tiles with labels in strips', TILES, STRIPS, 64, 1],
    ['one strip', { height: HEIGHT, width: WIDTH }, TILES, 64, 1],
  ])('in %s is shuffled without decoding it over and over', (_, inputBlock, labelBlock, step, most) => {
    const grid = { chunk: { height: 64, width: 64 }, stride: { height: step, width: step } };
    const scene = withUnpacking(
      { height: HEIGHT, width: WIDTH, input: layer(inputBlock, 6, 16), masks: [], labels: layer(labelBlock, 1, 8) },
      grid,
    );
    const flags = new Uint8Array((Math.ceil((HEIGHT - 64) / step) + 1) ** 2).fill(1);
    const statistics = { chunkRows: new Array(HEIGHT / 64), tiles: flags, chunks: flags };
    const chunks = new Chunks(
      [scene],
      [{ area: { scene: 0, top: 0, bottom: HEIGHT }, statistics, firstChunkRow: 0, endChunkRow: HEIGHT / 64 }],
      grid,
    );
    const [order, { workingBytes }] = [chunks.shuffled(new Random(1)), chunks];
    expect(order.toSorted()).toEqual(positionsFrom(0, flags.length));
    expect(new Set(Array.from(order.subarray(0, 64), (position) => chunks.at(position).top >> 8)).size).toBeGreaterThan(
      2,
    );

    for (const positions of [order, positionsFrom(0, order.length)]) {
      const [cache, bytes] = [new Map(), { held: 0, decoded: 0 }];
      for (const { top, left } of Array.from(positions, (position) => chunks.at(position))) {
        layersOf(scene).forEach((own, number) => {
          // Lines of one strip each are followed sixteen at a time.
          const [height, { width }] = [Math.max(16, blockOf(own).height), blockOf(own)];
          for (let row = Math.floor(top / height); row * height < Math.min(HEIGHT, top + 64); row++) {
            for (let column = Math.floor(left / width); column * width < Math.min(WIDTH, left + 64); column++) {
              const [key, size] = [
                (row * 1000 + column) * 2 + number,
                (height * width * own.layout.bands * own.layout.bits) / 8,
              ];
              if (!cache.delete(key)) [bytes.held, bytes.decoded] = [bytes.held + size, bytes.decoded + size];
              cache.set(key, size);
            }
          }
        });
        for (const [key, size] of cache) {
          if (bytes.held <= workingBytes) break;
          cache.delete(key);
          bytes.held -= size;
        }
      }
      expect(bytes.decoded / bytesOf(scene)).toBeLessThanOrEqual(most);
    }
  });
});
