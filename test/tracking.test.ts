import {
  existsSync,
  mkdirSync,
  readdirSync,
  readFileSync,
  rmSync,
  symlinkSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { join } from 'node:path';
import { defineTracker } from 'entente/core';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { SILENT } from '#core';
import { trackParty, trackRun } from '#workflows';
import { entente, succeed } from './support/command.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins } from './support/federation.js';
import { serveHttp } from './support/http.js';
import { scratch } from './support/scratch.js';
import { gate, hang, probe, PROBE } from './support/trainers.js';

beforeEach(() => void vi.stubEnv('HOME', scratch()));
afterEach(() => vi.unstubAllEnvs());

/** A tracker that keeps what it is given. `fault()` is called after each batch of points has been stored. */
function memory({ fault = () => undefined, local = false } = {}) {
  const runs = new Map();
  const open = (run) => {
    if (runs.get(run.id)?.revision !== run.revision) runs.set(run.id, { ...run, points: [] });
    const kept = runs.get(run.id);
    return {
      held: kept.points.length,
      add: (points) => (kept.points.push(...points), fault()),
      keep: (files) => void (kept.files = files.map(({ name }) => name)),
      end: (ending) => void (kept.ending = ending),
    };
  };
  const settings = z.strictObject({});
  const plugin = defineTracker({ name: 'memory', version: '1', settings, local, create: () => ({ pause: 0, open }) });
  const run = () => [...runs.values()][0];
  const curve = (name) =>
    run().points.flatMap(({ step, measures }) => (name in measures ? [[step, measures[name]]] : []));
  return { runs, run, curve, plugins: [plugin], trackers: { memory: true } };
}

// Masks would be most of these tests' time, and trackers never see them.
const PLAIN = { secure_aggregation: false };
const withTracker = ({ plugins, trackers }, more = {}) => ({ plugins, trackers, ...more });
const atDream = (options) => (name) => (name === 'dream' ? options : { plugins: [] });
const lossesOf = (out) => historyOf(out).map(({ round, train_loss: loss }) => [round, loss]);
const warningsOf = ({ log }) =>
  log.entries.flatMap((entry) => (entry.level === 'warn' && !entry.event ? entry.message : []));

test('a tracker that fails now and then gets each round once, then the models and the ending', async () => {
  let calls = 0;
  const tracker = memory({ fault: () => (++calls === 1 ? Promise.reject(new Error('lost')) : undefined) });
  const site = federation();
  // The parties lack the plugin: a tracker is no part of the job.
  const { server } = await site.run(PLAIN, withTracker(tracker), () => ({ plugins: [] }));
  expect(tracker.curve('train_loss')).toEqual(lossesOf(site.out));
  expect(tracker.run()).toMatchObject({ ending: { status: 'completed' }, job: { rounds: 4 } });
  const { best, last_1: last, last_2: older } = manifestOf(site.out).models;
  expect(tracker.run().files).toEqual(expect.arrayContaining(['job.json', best.checkpoint, last.onnx]));
  expect(tracker.run().files).not.toContain(older.checkpoint);
  expect(warningsOf(server)).toEqual([
    expect.stringMatching(/memory does not take the measures: lost\. Training goes/),
  ]);
  expect(manifestOf(site.out).tensorboard_log).toBe('tensorboard');
});

test('an MLflow that never answers costs only the wait at the end, and its password shows nowhere', async () => {
  let requests = 0;
  const url = await serveHttp(() => requests++);
  vi.stubEnv('MLFLOW_TRACKING_URI', url.replace('//', '//ada:sesame@'));
  const site = federation();
  const { server } = await site.run(PLAIN, { trackerWait: 0.3 });
  // One from the server, still open, and none from the parties, which share its environment.
  expect(requests).toBe(1);
  expect(warningsOf(server).at(-1)).toMatch(/lacks part of the run: it was not done after \d+ seconds?\./);
  expect(warningsOf(server).at(-1)).toContain(`entente track ${site.out} --mlflow ${url}`);
  const files = readdirSync(site.out, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
  for (const { parentPath, name } of files)
    expect(readFileSync(join(parentPath, name), 'latin1')).not.toContain('sesame');
  expect(server.log.text()).not.toContain('sesame');
});

test('trackers follow the history through untracked rounds and a round that runs again', async () => {
  const [site, tracker] = [federation(), memory()];
  await site.run({ ...PLAIN, rounds: 2 }, { trackers: { tensorboard: false } });
  expect(['tracking', 'tensorboard'].filter((name) => existsSync(join(site.out, name)))).toEqual([]);
  await site.run({ ...PLAIN, rounds: 3 }, withTracker(tracker));
  expect(tracker.curve('train_loss')).toEqual(lossesOf(site.out));

  truncateSync(join(site.out, 'checkpoints/round-000003.entente'), 100);
  await site.run({ ...PLAIN, rounds: 3 }, withTracker(tracker), atDream({ validate: penguins('test') }));
  expect(tracker.curve('train_loss')).toEqual(lossesOf(site.out));
  expect(tracker.curve('validation/loss')).toEqual([[3, historyOf(site.out)[2].validation.loss]]);
});

test('a journal that cannot be written is reported, and the run completes', async () => {
  const site = federation();
  const server = await site.serve(PLAIN);
  const journal = join(site.out, 'tracking/points.jsonl');
  rmSync(journal);
  mkdirSync(journal);
  ISLANDS.forEach((name) => site.party(name));
  expect((await server.finished).last.round).toBe(4);
  expect(warningsOf(server)[0]).toMatch(/trackers miss part of the run.*points\.jsonl/);
});

test('a party logs each of its steps once, although it trains a round twice', async () => {
  const [site, tracker, reached] = [federation(), memory(), gate()];
  const server = await site.serve({ ...PLAIN, rounds: 3, ...PROBE }, { plugins: [probe()] });
  for (const name of ['biscoe', 'torgersen']) site.party(name, { plugins: [probe()], validate: penguins(name) });
  const dream = (plugin) =>
    site.party('dream', { ...withTracker(tracker), plugins: [...tracker.plugins, plugin], validate: penguins('test') });
  const first = dream(
    probe((train, round) => (round.round === 2 ? train().then(() => (reached.open(), hang(round))) : train())),
  );
  await reached.opened;
  await first.stop();
  expect(tracker.run().ending.status).toBe('stopped');
  const second = dream(probe());
  await Promise.all([server.finished, second.finished]);

  const steps = tracker.curve('step/loss');
  expect(steps.map(([step]) => step)).toEqual(Array.from({ length: 21 }, (_, index) => index + 1));
  // Its 99 rows are six batches of 16 and one of 3.
  const mean = steps.slice(14).reduce((sum, [step, loss]) => sum + (loss * (step === 21 ? 3 : 16)) / 99, 0);
  expect(tracker.curve('train_loss')[2]).toEqual([3, expect.closeTo(mean, 6)]);
  expect(tracker.curve('validation/loss').map(([round]) => round)).toEqual([1, 2, 3]);
  expect(tracker.run()).toMatchObject({ party: 'dream', ending: { status: 'completed' } });
});

test("under privacy a party's measures leave its folder only when it says so", async () => {
  const [site, tracker] = [federation(), memory()];
  const own = { plugins: tracker.plugins, trackers: { memory: true, tensorboard: true }, trackEvery: 2 };
  const job = { rounds: 1, privacy: { noise_multiplier: 2, public_scaling: true } };
  const { parties, results } = await site.run(job, {}, atDream(own));
  expect(warningsOf(parties[1])).toContainEqual(expect.stringMatching(/memory gets nothing.*--track-private/));
  expect(readdirSync(join(results[1].models, 'tensorboard'))).toHaveLength(1);
  const later = withTracker(tracker, { folder: site.stateOf('dream') });
  await trackParty(later, SILENT);
  expect(tracker.runs.size).toBe(0);

  expect(await trackParty({ ...later, trackPrivate: true }, SILENT)).toEqual([]);
  expect(tracker.curve('step/loss').map(([step]) => step)).toEqual([2, 4, 6]);
  expect(tracker.curve('epsilon')).toHaveLength(1);

  const servers = memory();
  await trackRun(withTracker(servers, { folder: site.out }), SILENT);
  expect(Object.keys(servers.run().points[0].measures).filter((name) => name.includes('loss'))).toEqual([]);
});

test('entente track sends a finished run, and no file from outside it', async () => {
  const [site, tracker] = [federation(), memory()];
  await site.run({ ...PLAIN, rounds: 2 });
  const plugin = ['--plugin', 'examples/plugins/csv-tracker.js'];
  await succeed('track', site.out, ...plugin, '--tracker', 'csv={"measure":"parties"}');
  const table = readdirSync(site.out).find((name) => name.startsWith('measure-'));
  expect(readFileSync(join(site.out, table), 'utf8')).toBe('1,3\n2,3\n');

  writeFileSync(join(site.folder, 'outside.txt'), '');
  const manifest = { ...manifestOf(site.out), report: '../outside.txt', train_log: 'linked/outside.txt' };
  symlinkSync(site.folder, join(site.out, 'linked'), 'junction');
  writeFileSync(join(site.out, 'train_result.json'), JSON.stringify(manifest));
  await trackRun(withTracker(tracker, { folder: site.out }), SILENT);
  expect(tracker.run().files).toContain('job.json');
  expect(tracker.run().files).not.toContain(manifest.report);
  expect(tracker.run().files).not.toContain(manifest.train_log);

  const { code, stderr } = await entente(
    'track',
    site.out,
    '--mlflow',
    await serveHttp((_, r) => r.writeHead(503).end()),
  );
  expect([code, stderr]).toEqual([1, expect.stringMatching(/lacks part of the run: it answered HTTP 503/)]);
});

test.each([
  [{ mlflow: { uri: 'sqlite:///mlflow.db' } }, /is a sqlite URI/],
  [{ mlflow: { url: 'http://127.0.0.1' } }, /trackers\.mlflow: unknown key "url".*"uri"/],
  [{ tensorbord: true }, /tracker "tensorbord" is not implemented/],
])('%j is refused before the run folder is made', async (trackers, pattern) => {
  const site = federation();
  await expect(site.serve({}, { trackers })).rejects.toMatchObject({
    exitCode: 2,
    message: expect.stringMatching(pattern),
  });
  expect(existsSync(site.out)).toBe(false);
});

test.each([{ trackEvery: 5 }, { trackPrivate: true }])('a party without trackers refuses %j', async (option) => {
  const { failure } = federation().party('dream', { ...option, connectTimeout: 0.1 });
  expect((await failure).message).toMatch(/is for a party's own trackers, and it has none/);
});
