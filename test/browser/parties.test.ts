import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { succeed } from '../support/command.js';
import { dashboardOf } from '../support/dashboard.js';
import { federation, penguins } from '../support/federation.js';
import { hang, probe, PROBE } from '../support/trainers.js';
import { shows, visit, visitReport } from './browser.js';

const rowOf = (page, party) => page.card('Parties').getByRole('row', { name: party });

test('says who waits, declines or is refused, and why, live and after the run; and its advice works', async () => {
  const site = federation();
  const job = { parties: ['anvers', 'biscoe', 'dream', 'torgersen'], secure_aggregation: false, rounds: 1 };
  const server = await site.serve(job);
  const page = await visit((await dashboardOf(site.out)).url);
  const odd = join(site.folder, 'odd.csv');
  writeFileSync(odd, readFileSync(penguins('test'), 'utf8').replace('Body Mass', 'Weight'));
  const waiting = site.party('biscoe', { approve: undefined });
  site.party('dream', { policy: { secure_aggregation: true } });
  const joined = site.party('torgersen');
  await shows(page.locator('.notices'), /biscoe waits for approval .* entente approve --state DIR/);
  await shows(page.locator('.notices'), /dream declined the job .*without secure aggregation.* start its client again/);
  await shows(rowOf(page, 'biscoe'), /Awaiting approval/);

  await succeed('approve', '--state', site.stateOf('biscoe'));
  await shows(rowOf(page, 'biscoe'), /Ready/);
  site.party('dream', { state: join(site.folder, 'again') });
  await shows(rowOf(page, 'dream'), /Ready/);
  site.party('anvers', { data: odd });
  await shows(page.locator('.notices'), /^The server refused anvers .*Body Mass/);
  await page.fits('refused');
  await Promise.all([server.stop(), waiting.failure, joined.failure]);
  await shows(page.locator('.tiles'), /Parties 3 of 4 anvers refused/);
  expect((await succeed('status', site.out)).stdout).toMatch(/Refused +anvers \(.*Body Mass/);
});

test('a stopped run keeps who had not approved and who declined', async () => {
  const site = federation();
  const server = await site.serve({ secure_aggregation: false });
  site.party('biscoe', { approve: undefined });
  site.party('dream', { policy: { secure_aggregation: true } });
  site.party('torgersen');
  await Promise.all([/biscoe waits/, /dream cannot take part/, /torgersen joined/].map(server.log.says));
  await server.stop();
  const page = await visitReport(site.out);
  await shows(page.locator('.notices'), /biscoe had not approved the job .* entente approve --state DIR.* Then run/);
  await shows(page.locator('.notices'), /dream declined the job .*without secure aggregation/);
  await shows(page.locator('.tiles'), /Parties 1 of 3 2 never joined/);
  await shows(rowOf(page, 'torgersen'), /Joined/);
  await page.fits('declined');
  expect((await succeed('status', site.out)).stdout).toMatch(/Declined +dream \(.*without secure aggregation/);
});

test('says who did not receive the final model, until it has', async () => {
  const site = federation();
  const job = { ...PROBE, rounds: 2, min_parties: 2, round_timeout: 3, secure_aggregation: false };
  const plugins = [probe()];
  const server = await site.serve(job, { plugins });
  for (const name of ['biscoe', 'torgersen']) site.party(name, { plugins });
  const leave = (train, round) => (round.round === 2 ? (queueMicrotask(dream.stop), hang(round)) : train());
  const dream = site.party('dream', { plugins: [probe(leave)] });
  await server.finished;
  const page = await visitReport(site.out);
  await shows(page.locator('.notices'), /dream did not receive the final model To hand it over/);
  await shows(page.locator('.tiles'), /Parties 3 dream without the final model/);
  await shows(rowOf(page, 'dream'), /No final model/);
  await shows(rowOf(page, 'biscoe'), /Has the model/);
  await page.fits('undelivered');
  expect((await succeed('status', site.out)).stdout).toMatch(/Handover +the final model did not reach dream/);

  const again = await site.serve(job, { plugins });
  await Promise.all([again.finished, site.party('dream', { plugins }).finished]);
  await page.reload();
  await shows(rowOf(page, 'dream'), /Has the model/);
  await shows(page.locator('.tiles'), /All joined/);
});
