import sharp from 'sharp';
import { readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { fromFile } from 'geotiff';
import { describe, expect, it } from 'vitest';
import { SILENT } from '#core';
import { scratch } from '../../../../../test/support/scratch.js';
import { refusal } from '../../../../data/src/testing/open.js';
import { planes, writeScene } from '../../../../data/src/testing/pictures.js';
import { stretchesOf } from './blend.js';
import { predictScenes } from './predict-scenes.js';

const SIDE = 16;

/** Reads a file with geotiff alone, so that Entente's reader and writer cannot agree on a mistake. */
async function read(path) {
  const tiff = await fromFile(path);
  const image = await tiff.getImage();
  const values = (await image.readRasters()).flatMap((band) => [...band]);
  await tiff.close();
  return {
    values,
    noData: image.getGDALNoData(),
    place: [image.getOrigin(), image.getResolution(), image.getGeoKeys()],
  };
}

/** Predicts with `net`, which is given each chunk of each band as a function of y and x that is 0 outside it. */
async function predict(path, net, { schema, dataset, bands = 1, out = join(scratch(), 'out.tif'), ...options } = {}) {
  const meta = {
    dataset: { name: 'raster', chunk: SIDE, ...dataset },
    schema: { task: 'regression', rowShape: [bands, SIDE, SIDE], classes: [], columns: [], ...schema },
  };
  const inside = (at) => at >= 0 && at < SIDE;
  const score = async ({ data }) =>
    data.map((_, i) => {
      const start = i - (i % SIDE ** 2);
      const chunk = (y, x) => (inside(y) && inside(x) ? data[start + y * SIDE + x] : 0);
      return net(chunk, Math.floor(i / SIDE) % SIDE, i % SIDE);
    });
  const [file] = await predictScenes({ path, out, meta, score, batchRows: 7, log: SILENT, ...options });
  return { file, ...(await read(file)) };
}

const farthest = (values, wanted) => values.reduce((most, value, i) => Math.max(most, Math.abs(value - wanted[i])), 0);

describe('predicting a scene', () => {
  it('weighs the chunks so that every pixel gets exactly one prediction', () => {
    for (const chunk of [1, 2, 3, 7, 8, 16, 33]) {
      for (let length = 1; length < 80; length++) {
        const totals = new Array(length).fill(0);
        for (const { start, weights } of stretchesOf(length, chunk))
          weights.forEach((weight, i) => (totals[start + i] += weight));
        expect(farthest(totals, new Array(length).fill(1)), `${length} by ${chunk}`).toBeLessThan(1e-6);
      }
    }
  });

  it.each([
    [[5, 9], undefined],
    [[270, 19], undefined],
    [[21, 300], 1],
  ])('equals a convolution of the whole scene of %j, over tiles and panels', async (size, canvasValues) => {
    const scene = (y, x) => (y < 0 || x < 0 || y >= size[0] || x >= size[1] ? 0 : 1 + ((31 * y * y + 17 * x) % 23));
    const cross = (at, y, x) => at(y - 2, x) + 2 * at(y + 2, x) + 3 * at(y, x - 2) + 4 * at(y, x + 2);
    const { values } = await predict(await writeScene(join(scratch(), 'in.tif'), size, scene), cross, { canvasValues });
    expect(
      farthest(
        values,
        planes(size, (y, x) => cross(scene, y, x)),
      ),
    ).toBeLessThan(1e-4);
  });

  it('leaves no step between the chunks of a net that sees a whole chunk at once', async () => {
    // From one chunk to the next, this net's answer jumps by 8.
    const path = await writeScene(join(scratch(), 'in.tif'), [1, 100], (_, x) => x);
    const { values } = await predict(path, (chunk) => chunk(0, 0));
    expect(farthest(values.slice(1), values)).toBeLessThan(3);
    expect([values[0], values[99]]).toEqual([0, 84]);
  });

  it("writes each pixel's label, with the input's gaps and georeferencing, and a preview", async () => {
    const path = fileURLToPath(new URL('../../../../data/src/raster/fixtures/gaps/nan.tif', import.meta.url));
    const input = await read(path);
    const options = { schema: { task: 'binary', classes: ['3', '9'] }, dataset: { bands: [1] } };
    const { file, values, noData, place } = await predict(path, (chunk, y, x) => Number(chunk(y, x) > 60), options);
    expect(values).toEqual(
      input.values.slice(0, 21 * 37).map((value) => (Number.isNaN(value) ? 255 : value > 60 ? 9 : 3)),
    );
    expect([noData, place]).toEqual([255, input.place]);
    const preview = await sharp(file.replace('.tif', '.png')).raw().toBuffer();
    expect(values.map((_, pixel) => preview[4 * pixel + 3])).toEqual(values.map((value) => (value === 255 ? 0 : 255)));
  });

  it("gives an autoencoder's bands in their own units, for each scene of a folder", async () => {
    const [folder, out] = [scratch(), join(scratch(), 'restored')];
    const scene = (y, x, band) => 100 * band + x + y;
    for (const name of ['a.tif', 'a_labels.tif', 'more/b.tif'])
      await writeScene(join(folder, name), [9, 20, 2], scene, { big: true });
    expect(readFileSync(join(folder, 'a.tif'))[2]).toBe(43);
    const columns = [10, 110].map((mean) => ({ kind: 'number', mean, deviation: 4 }));
    const options = { bands: 2, out, dataset: { target: 'input' }, schema: { standardised: true, columns } };
    const { values } = await predict(folder, (chunk, y, x) => chunk(y, x) + 1, options);
    expect(
      farthest(
        values,
        planes([9, 20, 2], (y, x, band) => scene(y, x, band) + 4),
      ),
    ).toBeLessThan(1e-4);
    expect(readdirSync(out, { recursive: true }).sort()).toEqual([
      'a.png',
      'a.tif',
      'more',
      'more/b.png',
      'more/b.tif',
    ]);
    expect(await refusal(predict(join(folder, 'a.tif'), () => 0))).toMatch(/it has 2 bands, but the model takes 1/);
    const inside = predict(folder, () => 0, { ...options, out: join(folder, 'restored') });
    expect(await refusal(inside, 'usage')).toMatch(/would be taken for scenes/);
  });

  it('leaves nothing behind when it fails', async () => {
    const folder = scratch();
    const path = await writeScene(join(folder, 'in.tif'), [40, 40], () => 1);
    const net = (chunk) => (chunk(0, 0) === 0 ? 0 : JSON.parse('fails'));
    await expect(predict(path, net, { out: join(folder, 'out.tif') })).rejects.toThrow(SyntaxError);
    expect(readdirSync(folder)).toEqual(['in.tif']);
  });
});
