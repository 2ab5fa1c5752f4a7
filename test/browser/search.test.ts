import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { succeed } from '../support/command.js';
import { dashboardOf, MARKUP } from '../support/dashboard.js';
import { federation, historyOf, PENGUIN_JOB, penguins } from '../support/federation.js';
import { leaderboardOf, pair } from '../support/search.js';
import { hang, probe, PROBE } from '../support/trainers.js';
import { cutOff, PHONE, pixelsOf, saved, shows, visit, visitReport } from './browser.js';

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
  await shows(board, `${MARKUP}: Linear(8), ReLU, Linear(3)`);
  // What a configuration does not set itself is the job's.
  await shows(board.getByRole('row', { name: '#1' }), ' Adam 0.02 ');
  expect(await page.locator('img').count()).toBe(0);
  await shows(page.locator('#quality'), `The winner, configuration ${entries[0].configuration} Results by site`);

  const curves = page.card('All configurations');
  for (const colour of ['--series-1', '--series-2', '--series-3'])
    await expect.poll(() => pixelsOf(curves, colour)).toBeGreaterThan(100);
  expect(await pixelsOf(curves, '--text')).toBe(0);
  await rows.nth(2).getByRole('button').click();
  await expect.poll(() => pixelsOf(curves, '--text')).toBeGreaterThan(100);
  await page.picture('search');

  expect(await saved(page, "Winner's job")).toEqual(readFileSync(join(site.out, 'winner.job.json')));
  const phone = await visitReport(site.out, PHONE);
  await shows(phone.card('Leaderboard'), MARKUP);
  await phone.picture('search-phone');
  expect(await phone.overflow()).toBe(0);
});

test('a leaderboard shows what differs, why one was dropped, and how to take the winner', async () => {
  const site = pair();
  const configurations = [0.3, 0.001, 0.03].map((lr) => ({ optimizer: { optimizer: 'SGD', momentum: 0.9, lr } }));
  const search = { method: 'hyperband', brackets: 1, configurations };
  await site.run({ rounds: 3, secure_aggregation: false, search }, { validate: penguins('test') });
  const page = await visit((await dashboardOf(site.out)).url);
  const board = page.card('Leaderboard');
  await shows(board.locator('thead'), /^Rank Config Loss optimizer.lr Rounds State/);
  const { winner } = leaderboardOf(site.out).summary;
  const lossOf = (id) => historyOf(join(site.out, 'configs', String(id)))[0].validation.loss.toFixed(4);
  await shows(
    board.getByRole('row', { name: '#1' }),
    `0.001 1 Dropped Hyperband dropped it after round 1. Loss ${lossOf(1)}, where those that went on had ${lossOf(winner)} or lower.`,
  );
  await page.fits('hyperband');

  const [evaluate, , , again] = await page.card('Take the winner').locator('dd').allInnerTexts();
  const { stdout } = await succeed(...evaluate.replace('FILE', penguins('test')).split(' ').slice(1));
  await shows(page.card('Results by site'), /loss +(\d\.\d{4})/.exec(stdout)[1]);
  const job = JSON.parse(readFileSync(again.split(' ')[2], 'utf8'));
  expect(job.optimizer.lr).toBe(configurations[winner].optimizer.lr);

  await page.setViewportSize(PHONE.viewport);
  expect(await cutOff(board.locator('td'))).toEqual([]);
});
