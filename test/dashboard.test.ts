import {
  cpSync,
  existsSync,
  readdirSync,
  readFileSync,
  renameSync,
  rmSync,
  statSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { get } from 'node:http';
import { dirname, join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { createInterface } from 'node:readline';
import { buffer } from 'node:stream/consumers';
import { describe, expect, test, vi, onTestFinished } from 'vitest';
import { readStatus } from 'entente/server';
import { entente, start } from './support/command.js';
import { amend, dashboardOf, MARKUP, reportOf, signedIn, TOKEN, viewIn } from './support/dashboard.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, recorder, writeJob } from './support/federation.js';
import { scratch } from './support/scratch.js';
import { gate, hang, probe, PROBE } from './support/trainers.js';

const BEARER = { headers: { authorization: `Bearer ${TOKEN}` } };
const request = (url, options = {}) =>
  new Promise((resolve, reject) => get(url, { ...BEARER, ...options }, resolve).on('error', reject));
const viewAt = async (url) => viewIn(await (await fetch(url, BEARER)).text());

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
  const dashboard = await dashboardOf(site.out, { token: TOKEN });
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

  test('and its folder quote nothing of validation data that failed the run', async () => {
    const site = federation();
    const validate = join(site.folder, 'held.csv');
    writeFileSync(validate, readFileSync(penguins('test'), 'utf8').replace(/Adelie/, 'Qzmarked'));
    const server = await site.serve({}, { validate });
    for (const name of ISLANDS) site.party(name);
    expect((await server.failure).message).toMatch(/qzmarked/i);
    expect(reportOf(site.out).run.status).toBe('failed');
    const files = readdirSync(site.out, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
    for (const { parentPath, name } of files)
      expect(readFileSync(join(parentPath, name), 'latin1'), name).not.toMatch(/qzmarked/i);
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
    const { url } = await dashboardOf(out, { token: TOKEN });
    const { models, others } = (await viewAt(url)).downloads;
    const offered = [...models.flatMap(({ files }) => files), ...others];
    const { checkpoint, onnx } = manifestOf(out).models.best;
    expect(offered.map(({ path }) => path)).toEqual(expect.arrayContaining([checkpoint, onnx, 'report.html']));
    for (const { path } of offered) {
      const response = await fetch(`${url}files/${path}`, BEARER);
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
    const { url } = await dashboardOf(out, { token: TOKEN });
    cpSync(join(out, 'net.json'), join(out, 'net.copy'));
    writeFileSync(join(out, 'net.json'), '{"format_version": 1');
    amend(out, 'train_result.json', { status: 'running', done_flag: false });
    expect(await viewAt(url)).toMatchObject({
      run: { status: 'interrupted' },
      history: { participation: { rounds: 2 } },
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
    expect((await viewAt(url)).run.status).toBe('completed');
    command.child.kill('SIGINT');
    expect(await command.ended).toMatchObject({ code: 0 });

    rmSync(join(out, 'report.html'));
    expect(await entente('dashboard', out, '--report')).toMatchObject({ code: 0 });
    expect(reportOf(out).progress.round).toBe(2);
  });
});

describe('a dashboard that closes', () => {
  /** Starts the download of a file too large for the system's buffers, and reads none of it yet. */
  async function downloading() {
    const { out } = await finishedRun();
    const size = 40_000_000;
    truncateSync(join(out, 'train.log'), size);
    const log = recorder();
    const dashboard = await dashboardOf(out, { token: TOKEN, log });
    const page = await follow(dashboard.url);
    return { out, size, log, dashboard, page, download: await request(`${dashboard.url}files/train.log`) };
  }

  test('leaves a page the smaller files, and lets a download finish', async () => {
    const { out, size, log, dashboard, page, download } = await downloading();
    vi.useFakeTimers({ toFake: ['setTimeout'] });
    onTestFinished(() => void vi.useRealTimers());
    const closed = dashboard.close();
    await Promise.all([page.ended, log.says(/waits for 1 download/)]);
    vi.advanceTimersByTime(3_600_000);
    expect((await buffer(download)).length).toBe(size);
    await closed;
    const { files } = page.updates.at(-1);
    const { onnx } = manifestOf(out).models.best;
    expect(files[onnx]).toBe(readFileSync(join(out, onnx), 'base64'));
    expect(Object.keys(files)).not.toContain('train.log');
  });

  test('ends a download when it is told not to wait', async () => {
    const { dashboard, download } = await downloading();
    await dashboard.close(AbortSignal.abort());
    await expect(buffer(download)).rejects.toThrow(/aborted/);
  });
});

describe('access', () => {
  test('needs a secret by default, which a command keeps out of its output and the run folder', async () => {
    const site = federation();
    const flags = ['--out', site.out, '--listen', '127.0.0.1:0', '--insecure', '--dashboard-listen', '127.0.0.1:0'];
    const server = start(['server', writeJob(site.folder), ...flags]);
    const [, url, link] = await server.says(/dashboard is at (\S+) .*(file:\S+)\n/);
    const [, address] = await server.says(/Listening on (\S+)/);
    const file = fileURLToPath(link);
    expect([file, dirname(file)].map((path) => statSync(path).mode & 0o777)).toEqual([0o600, 0o700]);
    const [, token] = /#token=(\w{32})"/.exec(readFileSync(file, 'utf8'));
    for (const path of ['', 'view', 'events', 'files/job.json', 'passes/job.json'])
      expect([path, (await fetch(url + path)).status]).toEqual([path, 401]);
    expect((await signedIn({ url, token })('files/job.json')).status).toBe(200);

    for (const name of ISLANDS) site.party(name, { server: address });
    const { code, stdout, stderr } = await server.ended;
    const stored = ['train.log', 'report.html'].map((name) => readFileSync(join(site.out, name), 'utf8'));
    expect([stdout, stderr, ...stored].join()).not.toContain(token);
    expect([code, existsSync(file)]).toEqual([0, false]);
  });

  test('shows nothing until the token is given, and sets no cookie', async () => {
    const folder = scratch();
    await expect(dashboardOf(folder, { token: 'short' })).rejects.toThrow(/must be 16 to 512/);
    const [own, other] = [await dashboardOf(folder, { token: TOKEN }), await dashboardOf(folder)];
    const { url } = own;
    expect([new URL(url).hash, new URL(other.url).hash]).toEqual(['', `#token=${other.token}`]);
    expect(viewIn(await (await fetch(url)).text())).toBeUndefined();
    for (const given of ['', `${TOKEN}x`, other.token])
      for (const path of ['', 'view', 'events', 'files/job.json'])
        expect((await signedIn({ url, token: given })(path)).status).toBe(401);
    const { status, headers } = await signedIn(own)();
    expect([status, headers.get('set-cookie'), headers.get('referrer-policy')]).toEqual([200, null, 'no-referrer']);
    expect(headers.get('content-security-policy')).toMatch(/frame-ancestors 'none'/);
    expect((await signedIn(own)('', { method: 'DELETE' })).status).toBe(405);
    await expect(dashboardOf(folder, { listen: new URL(url).host })).rejects.toThrow(/the port is in use/);
  });

  test("by a download's pass is to one file, for a minute", async () => {
    const dashboard = await dashboardOf((await finishedRun()).out);
    const pass = await (await signedIn(dashboard)('passes/job.json')).text();
    const statusOf = async (path, given = pass) =>
      (await fetch(new URL(`${path}?pass=${given}`, dashboard.url))).status;
    expect(await statusOf('files/job.json')).toBe(200);
    for (const path of ['files/train.log', 'view', 'passes/job.json']) expect(await statusOf(path)).toBe(401);
    expect(await statusOf('files/job.json', `9${pass}`)).toBe(401);
    vi.useFakeTimers({ toFake: ['Date'], now: Date.now() + 61_000 });
    onTestFinished(() => void vi.useRealTimers());
    expect(await statusOf('files/job.json')).toBe(401);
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
