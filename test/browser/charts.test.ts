import { renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { amend, dashboardOf } from '../support/dashboard.js';
import { federation, penguins } from '../support/federation.js';
import { cutOff, PHONE, pixelsOf, shows, visit } from './browser.js';

async function pageOfRun(options) {
  const site = federation();
  await site.run({ rounds: 1 }, { validate: penguins('test') });
  return { site, page: await visit((await dashboardOf(site.out)).url, options) };
}

const CURVES = {
  zeros: [[1, 0.1, 0, 0.01, 0, 0], /leaves out 3 values at or below zero/],
  negative: [[-1, -2, -3], /No value is above zero/],
  point: [[0.7]],
  constant: [[1, 1, 1]],
  narrow: [[0.6931, 0.693, 0.6929]],
  withheld: [[0.5, NaN, 0.2, NaN]],
  exploding: [[0.9, 1e12, 3e38]],
  vanishing: [[1e-20, 1e-35, 1e-44]],
};

test('every curve is drawn, with a labelled axis, on either scale', async () => {
  const { site, page } = await pageOfRun();
  // The ticks are on a canvas, so they are taken as they are drawn.
  await page.addInitScript(() => {
    const { fillText, clearRect } = CanvasRenderingContext2D.prototype;
    Object.assign(CanvasRenderingContext2D.prototype, {
      clearRect(...where) {
        this.canvas.ticks = [];
        clearRect.apply(this, where);
      },
      fillText(text, ...where) {
        if (this.textAlign === 'right') this.canvas.ticks.push(Number(text.replaceAll(',', '')));
        fillText.call(this, text, ...where);
      },
    });
  });
  const card = page.card('Loss');
  const ticks = () => card.locator('canvas').evaluate((canvas) => canvas.ticks ?? []);
  for (const [name, [losses, note]] of Object.entries(CURVES)) {
    const lines = losses.map((loss, i) => `${JSON.stringify({ round: i + 1, train_loss: loss, parties: [] })}\n`);
    writeFileSync(join(site.folder, name), lines.join(''));
    renameSync(join(site.folder, name), join(site.out, 'history.jsonl'));
    await page.reload();
    for (const scale of ['Linear', 'Log']) {
      await card.getByRole('radio', { name: scale }).check();
      await expect.poll(() => pixelsOf(card, '--series-2'), { message: name }).toBeGreaterThan(10);
      const drawn = await ticks();
      expect(new Set(drawn).size, `${name}: ${drawn}`).toBe(Math.max(2, drawn.length));
      expect(drawn, name).toEqual(drawn.toSorted((a, b) => a - b));
      const most = Math.max(...losses.filter(Number.isFinite).map(Math.abs));
      expect(Math.max(...drawn.map(Math.abs)), name).toBeLessThan(most * (scale === 'Log' ? 1000 : 3));
      expect(Math.max(...drawn.map(Math.abs)), name).toBeGreaterThan(most / 1e10);
      await page.picture(`curve-${name}-${scale}`, card);
    }
    if (note) await shows(card, note);
  }
  await shows(card, 'Training 1.00e-44');
});

const NAMES = [
  'Invasive ductal carcinoma, grade 1',
  'Invasive ductal carcinoma, grade 2',
  'no_abnormality_detected_on_follow_up_screening',
  ...Array.from({ length: 7 }, (_, i) => `Adenocarcinoma ${i}`),
];

test('class names can be read in full on a phone', async () => {
  const { site, page } = await pageOfRun(PHONE);
  for (const classes of [
    ['Cancer found', 'Inconclusive'],
    ['Chinstrap', 'Malignant', 'Uncertain'],
    NAMES.slice(0, 3),
    NAMES,
  ]) {
    const counts = classes.map((_, a) => classes.map((_, p) => (a === p ? 120 : a)));
    const last = { round: 1, source: 'server', rows: 2000, confusion: { classes, counts } };
    amend(site.out, 'diagnostics.json', { last, best: last });
    await page.reload();
    const matrix = page.card('Confusion matrix');
    for (const name of classes) await shows(matrix, name);
    expect(await cutOff(matrix.locator('th, th span, li, .scroller'))).toEqual([]);
    expect(await cutOff(page.card('Classes, weakest first').locator('th, .scroller'))).toEqual([]);
    await page.picture(`classes-${classes.length}-${classes[0][0]}-phone`, page.locator('#quality'));
  }
  await page.setViewportSize({ width: 1280, height: 800 });
  await page.picture('classes', page.locator('#quality'));
  expect(await cutOff(page.card('Confusion matrix').locator('th, th span'))).toEqual([]);
});
