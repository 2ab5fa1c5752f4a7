import { join } from 'node:path';
import { expect, test } from 'vitest';
import { writePicture, writeScene } from '../../packages/data/src/testing/pictures.js';
import { reportOf } from '../support/dashboard.js';
import { federation } from '../support/federation.js';
import { runAll } from '../support/points.js';
import { PHONE, shows, visitReport } from './browser.js';

const PARTIES = ['north', 'south'];
/** As much markup as a folder's name can hold. */
const LIGHT = '<img src=x onerror=alert(1)>';

const widthsOf = (card) => card.locator('img').evaluateAll((images) => images.map((image) => image.naturalWidth));

test("pictures are shown only from the server's own validation data, with their labels as text", async () => {
  const [site, other] = [federation(), federation()];
  const folderOf = (name) => join(site.folder, 'data', name);
  for (const name of [...PARTIES, 'held']) {
    for (let i = 0; i < (name === 'held' ? 8 : 60); i++) {
      const path = join(folderOf(name), i % 2 ? LIGHT : 'dark', `${i}.png`);
      await writePicture(path, [6, 6], (y, x) => 150 * (i % 2) + ((i + y * x * 17) % 100));
    }
  }
  const job = {
    parties: PARTIES,
    rounds: 2,
    dataset: { name: 'image' },
    nn_define: [{ layer: 'Flatten' }, { layer: 'Linear', out_features: 2 }],
  };
  await runAll(site, job, folderOf, { validate: folderOf('held'), showSamples: true });
  const page = await visitReport(site.out, PHONE);
  await page.picture('pictures-phone');
  const card = page.card('Sample predictions');
  await shows(card, LIGHT);
  expect(await widthsOf(card)).toEqual(Array(8).fill(6));
  expect(await page.locator('img').count()).toBe(8);
  expect(await page.overflow()).toBe(0);

  await runAll(other, { ...job, validation: { share: 0.5 } }, folderOf);
  expect(reportOf(other.out)).toMatchObject({ diagnostics: { last: { source: 'parties' } }, samples: null });
});

test("a raster's samples are maps, and its matrix counts pixels", async () => {
  const site = federation();
  const sceneOf = (name) => join(site.folder, `${name}.tif`);
  for (const name of [...PARTIES, 'held']) {
    await writeScene(sceneOf(name), [16, 16], (y, x) => x - y);
    await writeScene(sceneOf(`${name}_labels`), [16, 16], (y, x) => Number(x > y));
  }
  const job = {
    parties: PARTIES,
    rounds: 2,
    dataset: { name: 'raster', chunk: 8 },
    nn_define: [{ layer: 'Conv2d', out_channels: 2, kernel_size: 1 }],
  };
  await runAll(site, job, sceneOf, { validate: sceneOf('held'), showSamples: true });
  const page = await visitReport(site.out);
  await page.picture('raster');
  await shows(page.card('Confusion matrix'), "256 predictions on the server's 4 validation rows");
  await shows(page.card('Sample predictions'), /(Input Truth Prediction ){4}0 1$/);
  expect(await widthsOf(page.card('Sample predictions'))).toEqual(Array(12).fill(8));
});
