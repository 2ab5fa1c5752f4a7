import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { dashboardOf, MARKUP } from '../support/dashboard.js';
import { federation, PENGUIN_JOB, penguins } from '../support/federation.js';
import { leaderboardOf } from '../support/search.js';
import { hang, probe, PROBE } from '../support/trainers.js';
import { PHONE, pixelsOf, shows, visit, visitReport } from './browser.js';

test('a search shows where each configuration is, then its ranks, curves and winner', async () => {
  const site = federation();
  const configurations = [
    { 'optimizer.lr': 0.001 },
    { nn_define: { name: MARKUP, layers: PENGUIN_JOB.nn_define } },
    { 'optimizer.lr': 0.005 },
    { optimizer: { optimizer: 'SGD', lr: 1e30 } },
  ];
  const job = { ...PROBE, secure_aggregation: false, search: { method: 'list', configurations } };
  const server = await site.serve(job, { plugins: [probe()], validate: penguins('test') });
  for (const name of ['biscoe', 'torgersen']) site.party(name, { plugins: [probe()] });
  const dream = site.party('dream', {
    plugins: [probe((train, round) => (round.round === 3 ? hang(round) : train()))],
  });
  const page = await visit((await dashboardOf(site.out)).url);
  const board = page.card('Leaderboard');
  await shows(board, / 2 Running at dream/);
  await dream.stop();
  await shows(board, /Waiting for dream/);
  await shows(page.locator('.standing'), /rounds The run is waiting for dream/);
  await page.picture('search-waiting');

  site.party('dream', { plugins: [probe()] });
  await server.finished;
  await shows(page.getByRole('status'), /Completed/);
  const entries = leaderboardOf(site.out).configurations;
  const rows = board.locator('tbody tr');
  for (const [i, { configuration, score }] of entries.slice(0, 3).entries())
    await shows(rows.nth(i), `${i + 1} #${configuration} ${score.toFixed(4)}`);
  await shows(rows.last(), /#3 .* Failed .*diverged/);
  await shows(board, MARKUP);
  expect(await page.locator('img').count()).toBe(0);
  await shows(page.locator('#quality'), `The winner, configuration ${entries[0].configuration} Confusion matrix`);

  const curves = page.card('All configurations');
  for (const colour of ['--series-1', '--series-2', '--series-3'])
    await expect.poll(() => pixelsOf(curves, colour)).toBeGreaterThan(100);
  expect(await pixelsOf(curves, '--text')).toBe(0);
  await rows.nth(2).getByRole('button').click();
  await expect.poll(() => pixelsOf(curves, '--text')).toBeGreaterThan(100);
  await page.picture('search');

  const downloading = page.waitForEvent('download');
  await page.getByRole('link', { name: "Winner's job" }).click();
  expect(readFileSync(await (await downloading).path())).toEqual(readFileSync(join(site.out, 'winner.job.json')));
  const phone = await visitReport(site.out, PHONE);
  await shows(phone.card('Leaderboard'), MARKUP);
  expect(await phone.overflow()).toBe(0);
});
