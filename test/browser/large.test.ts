import { statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { succeed } from '../support/command.js';
import { amend, reportOf } from '../support/dashboard.js';
import { federation, penguins } from '../support/federation.js';
import { PHONE, shows, visitReport } from './browser.js';

const range = (length, make) => Array.from({ length }, (_, i) => make(i));

/** Gives a small real run the files of one with 5,000 rounds, 1,000 parties and 100 classes. */
async function largeRun() {
  const site = federation();
  await site.run({ rounds: 1 }, { validate: penguins('test') });
  const names = range(1000, (i) => `clinic-${String(i).padStart(4, '0')}`);
  const record = (i) => ({
    round: i + 1,
    train_loss: i === 3333 ? 7 : 4 / (1 + i / 300) + Math.sin(i * i) / 20,
    parties: names.filter((_, party) => (party + i) % 10 === 0),
    validation: i % 10 === 9 ? { loss: 0.3 + 4 / (1 + i / 300), accuracy: 0.8 - 0.8 / (1 + i / 300) } : undefined,
  });
  writeFileSync(join(site.out, 'history.jsonl'), range(5000, (i) => `${JSON.stringify(record(i))}\n`).join(''));
  const activity = { connected: false, last_contact: new Date().toISOString(), bytes_sent: 4e9, bytes_received: 4e9 };
  const parties = names.map((name, i) => ({ name, round_seconds: i === 777 ? 90 : 20 + (i % 9), ...activity }));
  amend(site.out, 'status.json', { round: 5000, rounds: 5000, parties, bytes_sent: 4e12, bytes_received: 4e12 });
  amend(site.out, 'run.json', { delivered: { round: 5000, parties: names } });
  const count = (actual, predicted) =>
    actual === predicted
      ? 80
      : actual === 41 && predicted === 7
        ? 30
        : Number((actual * 7 + predicted * predicted) % 11 === 0);
  const confusion = {
    classes: range(100, (i) => `kind ${i}`),
    counts: range(100, (a) => range(100, (p) => count(a, p))),
  };
  amend(site.out, 'diagnostics.json', {
    last: { round: 5000, source: 'server', rows: 9000, confusion },
    best: undefined,
  });
  await succeed('dashboard', site.out, '--report');
  return site.out;
}

test('thousands of rounds, a thousand parties and a hundred classes stay small and searchable', async () => {
  const out = await largeRun();
  expect(statSync(join(out, 'report.html')).size).toBeLessThan(600_000);
  const page = await visitReport(out);
  await page.picture('large');
  expect(await page.locator('main *').count()).toBeLessThan(1500);

  // Thinning keeps the one round that went wrong.
  const { x, y } = reportOf(out).history.curves[0].lines[0];
  expect(x[y.indexOf(7)]).toBe(3334);

  const parties = page.card('Parties');
  await parties.getByRole('button', { name: 'Show the next page' }).click();
  await shows(parties, /clinic-0010 Has the model 500 of 5,000.* 11–20 of 1,000/);
  await parties.getByLabel('Order').selectOption('time');
  await shows(parties.locator('tbody tr').first(), /clinic-0777.* 1 min 30 s/);
  await parties.getByLabel('Find a party').fill('C-0999');
  await shows(parties.locator('tbody'), /^clinic-0999(?!.*clinic)/);

  const matrix = page.card('Confusion matrix');
  await shows(matrix.locator('tbody tr').first(), /kind 41 kind 7 30/);
  for (const key of ['ArrowDown', 'ArrowDown', 'ArrowRight']) await matrix.getByRole('img').press(key);
  await shows(matrix, /kind 1 taken for kind 1: 80/);

  const phone = await visitReport(out, PHONE);
  await phone.picture('large-phone');
  expect(await phone.overflow()).toBe(0);
});
