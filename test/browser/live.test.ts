import { readFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { start } from '../support/command.js';
import { dashboardOf, TOKEN } from '../support/dashboard.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, writeJob } from '../support/federation.js';
import { serveHttp } from '../support/http.js';
import { gate, hang, probe, PROBE } from '../support/trainers.js';
import { PHONE, pixelsOf, saved, shows, visit } from './browser.js';

const rowOf = (page, party) => page.card('Parties').getByRole('row', { name: party });

test('a party drops and returns', async () => {
  const site = federation();
  const { url } = await dashboardOf(site.out);
  const page = await visit(url);
  await shows(page.locator('main'), /No run here yet/);

  const server = await site.serve({ ...PROBE, rounds: 8 }, { plugins: [probe()], validate: penguins('test') });
  for (const name of ['biscoe', 'torgersen']) site.party(name, { plugins: [probe()] });
  await shows(page.locator('.standing'), /The start is waiting for dream/);
  await shows(rowOf(page, 'dream'), /Not joined awaited/);
  await shows(page.card('Loss'), /Waiting for the first round/);
  await page.picture('waiting');

  const dream = site.party('dream', {
    plugins: [probe((train, round) => (round.round === 6 ? hang(round) : train()))],
  });
  await shows(page.locator('.standing'), /5 of 8 rounds Round 6 is waiting for dream Started/);
  await shows(rowOf(page, 'dream'), /Working.* 5 of 5 \d/);
  await shows(rowOf(page, 'biscoe'), /Ready/);

  await dream.stop();
  await shows(rowOf(page, 'dream'), /Offline awaited.* s ago/);
  await shows(page.locator('.tiles'), /Parties 2 of 3 dream not connected/);
  await page.picture('dropped');
  await (await visit(url, PHONE)).picture('dropped-phone');

  const back = gate();
  site.party('dream', { plugins: [probe(async (train) => (await back.opened, train()))] });
  await shows(rowOf(page, 'dream'), /Working/);
  await shows(page.locator('.tiles'), /Parties 3 All connected/);
  back.open();
  await server.finished;
  await shows(page.getByRole('status'), /Completed/);
  await shows(rowOf(page, 'dream'), /8 of 8/);
  await shows(page.card('Loss'), `Training ${historyOf(site.out).at(-1).train_loss.toFixed(4)}`);
  expect(await pixelsOf(page.card('Loss'), '--series-2')).toBeGreaterThan(100);

  const stored = readFileSync(join(site.out, manifestOf(site.out).models.last_1.checkpoint));
  expect((await saved(page, 'Checkpoint of round 8')).equals(stored)).toBe(true);
});

test('the printed link signs in, and leaves the token in no address, referrer or cookie', async () => {
  const site = federation();
  await site.run({ rounds: 1 });
  const command = start(['dashboard', site.out, '--listen', '127.0.0.1:0']);
  const [, link] = await command.says(/Open (file:\S+)/);
  const [, url, token] = /url=(.*)#token=(\w+)/.exec(readFileSync(new URL(link), 'utf8'));
  const page = await visit(link, { also: [url] });
  await page.getByRole('status').getByText('Completed').waitFor();
  expect(page.url()).toBe(url);

  const sent = [];
  page.on('request', (request) => sent.push(request.url(), request.headers().referer));
  await page.reload();
  await shows(page.locator('.link'), /Connected/);
  expect(sent).toContain(`${url}view`);
  expect(sent.join()).not.toContain(token);
  expect(await page.context().cookies()).toEqual([]);

  const stranger = await visit(url);
  await stranger.getByLabel('Token').waitFor();
  await stranger.goto(`${url}#token=${token}`);
  await stranger.getByRole('status').getByText('Completed').waitFor();
});

test('a page signs in, outlasts a killed server, and keeps the end of the run and its files', async () => {
  const site = federation();
  const job = writeJob(site.folder);
  const serve = async (listen, dashboard) => {
    const flags = ['--out', site.out, '--insecure', '--listen', listen, '--dashboard-listen', dashboard];
    const server = start(['server', job, ...flags], { env: { ...process.env, ENTENTE_DASHBOARD_TOKEN: TOKEN } });
    const [[, url], [, address]] = [
      await server.says(/dashboard is at (\S+)/),
      await server.says(/Listening on (\S+)/),
    ];
    return { ...server, url, address };
  };
  const first = await serve('127.0.0.1:0', '127.0.0.1:0');
  const page = await visit(first.url);
  await page.getByLabel('Token').fill('not the token at all');
  await page.keyboard.press('Enter');
  await shows(page.getByRole('alert'), /That is not the token/);
  await page.picture('sign-in');
  await page.getByLabel('Token').fill(TOKEN);
  await page.keyboard.press('Enter');
  await shows(page.locator('.standing'), /waiting for biscoe, dream and torgersen/);

  first.child.kill('SIGKILL');
  await shows(page.locator('.notices'), /The server does not answer/);
  await page.picture('disconnected');
  const second = await serve(first.address, new URL(first.url).host);
  await shows(page.locator('.link'), /Connected/);
  for (const name of ISLANDS) site.party(name, { server: second.address });
  expect(await second.ended).toMatchObject({ code: 0 });
  await shows(page.locator('main'), /Completed.* 4 of 4 rounds.*The server has closed/);
  await shows(page.locator('.notices'), `entente dashboard ${site.out} `);
  await page.fits('closed');
  const { onnx, round } = manifestOf(site.out).models.best;
  expect((await saved(page, `ONNX of round ${round}`)).equals(readFileSync(join(site.out, onnx)))).toBe(true);
  expect((await saved(page, 'Report')).toString()).toBe(readFileSync(join(site.out, 'report.html'), 'utf8'));

  await dashboardOf(site.out, { listen: new URL(first.url).host, token: `another-${TOKEN}` });
  await shows(page.locator('main'), /Completed.*A dashboard with another token/);
  await page.getByRole('button', { name: 'Sign in' }).click();
  await page.getByLabel('Token').waitFor();
});

test('behind a proxy a page works under a path, with or without its slash, and keeps its token from its neighbour', async () => {
  const site = federation();
  await site.run({ rounds: 1 });
  const dashboards = { one: await dashboardOf(site.out), two: await dashboardOf(site.out) };
  const sentToTwo = [];
  const proxy = await serveHttp((asked, answer) => {
    const [, name, path] = /^\/fl\/(one|two)(.*)/.exec(asked.url) ?? [];
    if (!name) return void answer.writeHead(404).end();
    if (name === 'two') sentToTwo.push(asked.headers.authorization);
    // As nginx does for `location /fl/one { proxy_pass http://HOST/; }`.
    const options = { path: `/${path}`, headers: asked.headers };
    const passed = request(dashboards[name].url, options, (got) =>
      got.pipe(answer.writeHead(got.statusCode, got.headers)),
    );
    passed.on('error', () => answer.destroy()).end();
  });
  const page = await visit(`${proxy}/fl/one#token=${dashboards.one.token}`, { also: [`${proxy}/fl/two`] });
  for (const path of ['/fl/one', '/fl/one/']) {
    const following = page.waitForResponse(`${proxy}/fl/one/events`);
    await page.goto(proxy + path);
    expect((await following).status()).toBe(200);
    expect(await saved(page, 'Job')).toEqual(readFileSync(join(site.out, 'job.json')));
  }
  await page.goto(`${proxy}/fl/two/`);
  await page.getByLabel('Token').waitFor();
  expect(new Set(sentToTwo)).toEqual(new Set([undefined]));
});
