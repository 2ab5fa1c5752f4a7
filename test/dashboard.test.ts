import { cpSync, readFileSync, renameSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { get } from 'node:http';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { describe, expect, test } from 'vitest';
import { readStatus } from 'entente/server';
import { entente, start } from './support/command.js';
import { amend, dashboardOf, MARKUP, reportOf, TOKEN, viewIn } from './support/dashboard.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, writeJob } from './support/federation.js';
import { scratch } from './support/scratch.js';
import { gate, hang, probe, PROBE } from './support/trainers.js';

const request = (url, options = {}) => new Promise((resolve, reject) => get(url, options, resolve).on('error', reject));
const viewAt = async (url, options) => viewIn(await (await fetch(url, options)).text());

/** Follows the stream as a page does. */
async function follow(url) {
  const page = { view: {}, updates: [] };
  const lines = createInterface(await request(`${url}events`));
  lines.on('line', (line) => {
    if (line === '') return;
    page.updates.push(JSON.parse(line.slice('data: '.length)));
    Object.assign(page.view, page.updates.at(-1).changed);
  });
  page.ended = new Promise((resolve) => lines.on('close', resolve));
  page.shows = (part) => expect.poll(() => page.view, { timeout: 30_000 }).toMatchObject(part);
  return page;
}

async function finishedRun(changes = {}) {
  const site = federation();
  await site.run({ rounds: 2, keep_last: 1, ...changes }, { validate: penguins('test') });
  return site;
}

test('a page follows a run from before its start, through a restart, to its end', async () => {
  const site = federation();
  const dashboard = await dashboardOf(site.out);
  const page = await follow(dashboard.url);
  await page.shows({ run: null, problems: [] });

  const stuck = gate();
  const first = await site.serve(PROBE, { plugins: [probe()] });
  const others = ['biscoe', 'torgersen'].map((name) => site.party(name, { plugins: [probe()] }));
  const dream = site.party('dream', {
    plugins: [probe((train, round) => (round.round === 3 ? (stuck.open(), hang(round)) : train()))],
  });
  await stuck.opened;
  await dream.stop();
  const seen = { last_contact: expect.any(String), round_seconds: expect.any(Number) };
  const parties = ISLANDS.map((name) => ({ name, connected: name !== 'dream', ...seen }));
  await page.shows({ run: { status: 'running' }, progress: { round: 2, waiting_for: ['dream'], parties } });

  await first.stop();
  await Promise.all(others.map((party) => party.stop()));
  const before = await readStatus(site.out);
  expect(before.bytes_sent).toBeGreaterThan(0);
  expect(reportOf(site.out)).toMatchObject({ run: { status: 'stopped' }, progress: { round: 2 } });

  const second = await site.serve(PROBE, { plugins: [probe()] });
  expect(second.status()).toMatchObject({
    bytes_sent: before.bytes_sent,
    parties: before.parties.map(({ name, bytes_received, last_contact }) => ({ name, bytes_received, last_contact })),
  });
  await Promise.all(
    [second, ...ISLANDS.map((name) => site.party(name, { plugins: [probe()] }))].map(({ finished }) => finished),
  );
  await dashboard.close();
  await page.ended;

  expect(page.updates.at(-1).last).toBe(true);
  expect(page.view).toMatchObject({ run: { status: 'completed' }, problems: [] });
  const { progress, history } = page.view;
  expect(progress.bytes_sent).toBeGreaterThan(before.bytes_sent);
  expect(progress.bytes_sent).toBe(progress.parties.reduce((sum, party) => sum + party.bytes_sent, 0));
  const y = historyOf(site.out).map((record) => expect.closeTo(record.train_loss, 6));
  expect(history.curves).toEqual([{ measure: 'loss', lines: [{ source: 'training', x: [1, 2, 3, 4], y }] }]);
  // Once as null and once whole, however many updates there were.
  expect(page.updates.filter(({ changed }) => 'net' in changed)).toHaveLength(2);
});

describe('a report', () => {
  test('holds the run, with its text as data, and the manifest names it', async () => {
    const { out } = await finishedRun({ description: MARKUP });
    const html = readFileSync(join(out, manifestOf(out).report), 'utf8');
    expect(html).not.toContain('<img src=x');
    expect(html).toMatch(/Content-Security-Policy" content="default-src 'none'; script-src 'sha256-/);
    expect(html).not.toMatch(/connect-src|unsafe-/);
    expect(html).not.toContain(out);
    const { run, net, history, diagnostics, problems } = viewIn(html);
    expect(problems).toEqual([]);
    expect(run).toMatchObject({ status: 'completed', description: MARKUP, ended: manifestOf(out).end_time });
    expect(net.layers.map(({ type, output_shape, parameters }) => [type, output_shape, parameters])).toEqual([
      ['Linear', [8], 8 * (net.input_shape[0] + 1)],
      ['ReLU', [8], 0],
      ['Linear', [3], 27],
    ]);
    const accuracy = history.curves.find(({ measure }) => measure === 'accuracy').lines[0];
    expect(accuracy.y).toEqual(historyOf(out).map(({ validation }) => expect.closeTo(validation.accuracy, 6)));
    expect(diagnostics.last).toMatchObject({ round: 2, source: 'server', rows: 68 });
  });

  test('is left by a run that ends before its first round', async () => {
    const site = federation();
    const server = await site.serve({ quorum_timeout: 0.05 });
    const { message } = await server.failure;
    expect(reportOf(site.out)).toMatchObject({ run: { status: 'stopped', reason: message }, net: null, problems: [] });
  });
});

describe('a finished run', () => {
  test('gives the files that its manifest names, after a move too, and nothing else', async () => {
    const site = await finishedRun();
    const out = join(site.folder, 'moved');
    renameSync(site.out, out);
    const { url } = await dashboardOf(out);
    const { models, others } = (await viewAt(url)).downloads;
    const offered = [...models.flatMap(({ files }) => files), ...others];
    const { checkpoint, onnx } = manifestOf(out).models.best;
    expect(offered.map(({ path }) => path)).toEqual(expect.arrayContaining([checkpoint, onnx, 'report.html']));
    for (const { path } of offered) {
      const response = await fetch(`${url}files/${path}`);
      expect(response.headers.get('content-disposition')).toMatch(/^attachment/);
      expect(Buffer.from(await response.arrayBuffer()).equals(readFileSync(join(out, path)))).toBe(true);
    }

    const statusOf = async (path) => (await request(url, { path: `/files/${path}` })).resume().statusCode;
    writeFileSync(join(site.folder, 'beside.txt'), 'not of this run');
    for (const path of ['run.json', 'checkpoints', '', '../beside.txt', '..%2Fbeside.txt', '%', 'job.json%00'])
      expect([path, await statusOf(path)]).toEqual([path, 404]);
    // A folder from someone else can name, or link to, anything.
    amend(out, 'train_result.json', { config: '../beside.txt' });
    rmSync(join(out, 'train.log'));
    symlinkSync(join(site.folder, 'beside.txt'), join(out, 'train.log'));
    expect([await statusOf('..%2Fbeside.txt'), await statusOf('train.log')]).toEqual([404, 404]);
  });

  test('shows what is sound beside a damaged file, and tells a dead server from a live one', async () => {
    const { out } = await finishedRun();
    const { url } = await dashboardOf(out);
    cpSync(join(out, 'net.json'), join(out, 'net.copy'));
    writeFileSync(join(out, 'net.json'), '{"format_version": 1');
    amend(out, 'train_result.json', { status: 'running', done_flag: false });
    expect(await viewAt(url)).toMatchObject({
      run: { status: 'interrupted' },
      history: { turnout: { rounds: 2 } },
      net: null,
      problems: [expect.stringMatching(/^net\.json is damaged/)],
    });
    renameSync(join(out, 'net.copy'), join(out, 'net.json'));
    expect(await viewAt(url)).toMatchObject({ net: { layers: { length: 3 } }, problems: [] });
  });

  test('opens with `entente dashboard`, which also writes its report again', async () => {
    const { out, folder } = await finishedRun();
    const tokenFile = join(folder, 'token');
    writeFileSync(tokenFile, `\ufeff${TOKEN}\r\n`, 'utf16le');
    const command = start(['dashboard', out, '--listen', '127.0.0.1:0', '--token-file', tokenFile]);
    await expect.poll(() => command.output.stdout, { timeout: 60_000 }).toMatch(/\n/);
    const url = command.output.stdout.trim();
    expect((await fetch(url)).status).toBe(401);
    expect((await viewAt(url, { headers: { authorization: `Bearer ${TOKEN}` } })).run.status).toBe('completed');
    command.child.kill('SIGINT');
    expect(await command.ended).toMatchObject({ code: 0 });

    rmSync(join(out, 'report.html'));
    expect(await entente('dashboard', out, '--report')).toMatchObject({ code: 0 });
    expect(reportOf(out).progress.round).toBe(2);
  });
});

describe('access', () => {
  test('without a token is for this machine, under its own names', async () => {
    const folder = scratch();
    const { url } = await dashboardOf(folder);
    const statusAs = async (host, path = '') => (await request(url + path, { headers: { host } })).destroy().statusCode;
    for (const host of ['localhost:8000', '127.0.0.1', '[::1]:7480']) expect(await statusAs(host)).toBe(200);
    for (const host of ['example.org', '127.0.0.1.example.org:7480', 'localhost@example.org'])
      for (const path of ['', 'events', 'files/job.json']) expect(await statusAs(host, path)).toBe(403);
    expect((await fetch(url)).headers.get('content-security-policy')).toMatch(/frame-ancestors 'none'/);
    expect((await fetch(url, { method: 'DELETE' })).status).toBe(405);
    await expect(dashboardOf(folder, { listen: new URL(url).host })).rejects.toThrow(/the port is in use/);
  });

  test('with a token shows nothing until it is given', async () => {
    const folder = scratch();
    await expect(dashboardOf(folder, { token: 'short' })).rejects.toThrow(/must be 16 to 512/);
    const [{ url }, other] = [await dashboardOf(folder, { token: TOKEN }), await dashboardOf(folder, { token: TOKEN })];
    expect(await viewAt(url)).toBeUndefined();
    for (const headers of [{}, { authorization: `Bearer ${TOKEN}x` }, { authorization: 'Bearer' }, { cookie: TOKEN }])
      for (const path of ['', 'events', 'session', 'files/job.json'])
        expect((await fetch(url + path, { headers })).status).toBe(401);

    const signIn = (body) => fetch(`${url}session`, { method: 'POST', body });
    for (const wrong of ['', TOKEN.slice(1), TOKEN + ' '.repeat(2000)]) expect((await signIn(wrong)).status).toBe(401);
    const [cookie, ...rules] = (await signIn(TOKEN)).headers.get('set-cookie').split('; ');
    expect(rules).toEqual(['HttpOnly', 'SameSite=Strict']);
    expect(cookie).not.toContain(TOKEN);
    const headers = { cookie: `theme=dark; ${cookie}` };
    expect([(await fetch(url, { headers })).status, (await fetch(other.url, { headers })).status]).toEqual([200, 401]);
  });

  test('from other machines is refused without a token, before the run starts', async () => {
    const folder = scratch();
    const flags = ['--out', join(folder, 'run'), '--listen', '127.0.0.1:0', '--insecure'];
    const env = { ...process.env, ENTENTE_DASHBOARD_TOKEN: '' };
    const { code, stderr } = await start(['server', writeJob(folder), ...flags, '--dashboard-listen', '0.0.0.0:0'], {
      env,
    }).ended;
    expect(code).toBe(2);
    expect(stderr).toMatch(/^[^\n]*only on this machine.*ENTENTE_DASHBOARD_TOKEN[^\n]*\n$/);
  });
});
