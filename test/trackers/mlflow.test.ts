import { readFileSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { z } from 'zod';
import { defineStrategy } from 'entente/server';
import { start, succeed } from '../support/command.js';
import { federation, ISLAND_FLAGS, ISLANDS, penguins, weightsOf, writeJob } from '../support/federation.js';
import { scratch } from '../support/scratch.js';
import { api, artifactsOf, curvesOf, faultyMlflow, MLFLOW, newExperiment, python, runsIn } from './support.js';

const validate = penguins('test');
let experiment;
const tracked = (uri = MLFLOW) => ({ validate, trackers: { mlflow: { uri, experiment, pause: 0 } }, trackerWait: 100 });
const warningsOf = ({ log }) => log.entries.filter(({ level, event }) => level === 'warn' && !event);

beforeEach(() => {
  experiment = newExperiment();
  vi.stubEnv('HOME', scratch());
});
afterEach(() => vi.unstubAllEnvs());

test("MLflow shows the history's numbers, the job and the model, from the environment alone", async () => {
  const folder = scratch();
  const out = join(folder, 'run');
  const job = writeJob(folder, { rounds: 12, model_name: "Adélie's <net>", description: 'Three islands.' });
  const env = { ...process.env, MLFLOW_TRACKING_URI: MLFLOW, MLFLOW_EXPERIMENT_NAME: experiment };
  const args = ['simulate', job, ...ISLAND_FLAGS, '--validate', validate, '--baselines', '--out', out];
  const { code, stderr } = await start(args, { env }).ended;
  expect([code, stderr]).toEqual([0, expect.not.stringContaining('warning')]);

  // The parties and the baselines inherit that environment, and make no runs.
  const [run, ...others] = await runsIn(experiment);
  expect(others).toEqual([]);
  expect(run).toMatchObject({
    run_name: "Adélie's <net>",
    status: 'FINISHED',
    params: { rounds: '12', 'optimizer.lr': '0.02', 'nn_define.1.layer': 'ReLU', parties: JSON.stringify(ISLANDS) },
    tags: { 'mlflow.note.content': 'Three islands.' },
  });
  expect(run.curves).toEqual(curvesOf(out));
  expect(stderr).toContain(`${MLFLOW}/#/experiments/${run.experiment_id}/runs/${run.run_id}`);

  const copy = join(folder, 'copy');
  const download = 'import mlflow, sys; mlflow.artifacts.download_artifacts(run_id=sys.argv[1], dst_path=sys.argv[2])';
  await python('-c', download, run.run_id, copy);
  const { config, history, report, models } = JSON.parse(readFileSync(join(copy, 'train_result.json'), 'utf8'));
  expect(Object.keys(models)).toEqual(['best', 'last_1']);
  const ofModels = Object.values(models).flatMap((model) => [model.checkpoint, model.onnx, model.inference_config]);
  for (const name of [config, history, ...ofModels])
    expect(readFileSync(join(copy, name)).equals(readFileSync(join(out, name))), name).toBe(true);
  expect(readFileSync(join(copy, report), 'utf8')).toMatch(/^<!doctype html>/i);
  expect(await weightsOf(copy, { best: true })).toEqual(await weightsOf(out, { best: true }));
});

test('a run that is killed again and again stays one MLflow run, with each number once', async () => {
  const folder = scratch();
  const out = join(folder, 'run');
  let [victim, batches] = [undefined, 0];
  // Each kill comes when MLflow has acted and Entente has not heard so yet.
  const isKillPoint = ({ url }) => url.endsWith('runs/create') || (url.endsWith('log-batch') && ++batches % 4 === 0);
  const uri = await faultyMlflow(undefined, (request) => isKillPoint(request) && victim?.child.kill('SIGKILL'));
  const tracker = `mlflow=${JSON.stringify({ uri, experiment, pause: 0 })}`;
  const args = ['simulate', writeJob(folder, { rounds: 60 }), ...ISLAND_FLAGS, '--out', out, '--tracker', tracker];
  for (let kills = 0; kills < 3; kills++) expect((await (victim = start(args)).ended).signal).toBe('SIGKILL');
  victim = undefined;
  await succeed(...args);

  const runs = await runsIn(experiment);
  expect(runs.map(({ status }) => status)).toEqual(['FINISHED']);
  expect(runs[0].curves.train_loss).toHaveLength(60);
  expect(runs[0].curves).toEqual(curvesOf(out));
});

test('refusals, hangs and lost answers leave neither gaps nor duplicates', async () => {
  vi.stubEnv('MLFLOW_HTTP_REQUEST_TIMEOUT', '3');
  const faults = { 'experiments/create': ['lose'], 'runs/create': ['lose'], 'log-batch': ['hang', 'lose', 'refuse'] };
  const uri = await faultyMlflow(({ url }) =>
    Object.entries(faults)
      .find(([end]) => url.endsWith(end))?.[1]
      .shift(),
  );
  const site = federation();
  const server = await site.serve({ rounds: 1e6 }, tracked(uri));
  ISLANDS.forEach((name) => site.party(name));
  await server.log.says(/has caught up/);
  await server.stop();

  expect(Object.values(faults).flat()).toEqual([]);
  expect(warningsOf(server)).toHaveLength(1);
  const runs = await runsIn(experiment);
  expect(runs).toMatchObject([
    { status: 'KILLED', tags: { 'entente.reason': expect.stringContaining('told to stop') } },
  ]);
  expect(runs[0].curves).toEqual(curvesOf(site.out));
});

test('after an outage that outlasts the run, the command that it names sends the rest', async () => {
  let down = true;
  const uri = await faultyMlflow(() => (down ? 'refuse' : undefined));
  const site = federation();
  const { server } = await site.run({ rounds: 200 }, tracked(uri));
  expect(warningsOf(server).at(-1).message).toContain(
    `entente track ${site.out} --mlflow ${uri} --mlflow-experiment '${experiment}'`,
  );

  down = false;
  for (let times = 0; times < 2; times++)
    await succeed('track', site.out, '--mlflow', uri, '--mlflow-experiment', experiment);
  const runs = await runsIn(experiment);
  expect(runs.map(({ status }) => status)).toEqual(['FINISHED']);
  expect(runs[0].curves).toEqual(curvesOf(site.out));
  expect(await artifactsOf(runs[0])).toContain('exports/round-000200.onnx');
});

test('more rounds continue the run, replace its models, and show the changed setting as a tag', async () => {
  const site = federation();
  await site.run({ rounds: 3 }, tracked());
  const { server } = await site.run({ rounds: 6 }, tracked());
  expect(warningsOf(server)).toEqual([]);
  const runs = await runsIn(experiment);
  expect(runs).toMatchObject([{ status: 'FINISHED', params: { rounds: '3' }, tags: { 'changed.rounds': '6' } }]);
  expect(runs[0].curves).toEqual(curvesOf(site.out));
  const models = (await artifactsOf(runs[0])).filter((name) => name.includes('round-'));
  expect(models).toEqual(['checkpoints/round-000006.entente', 'exports/round-000006.onnx']);
});

test('a round that runs again is logged again only where its result differs', async () => {
  const site = federation();
  const job = { rounds: 3, secure_aggregation: false };
  const validatingOn = (file) =>
    site.run(job, { ...tracked(), validate: undefined }, () => ({ validate: file, acceptDataChange: true }));
  await validatingOn(validate);
  const before = curvesOf(site.out);
  truncateSync(join(site.out, 'checkpoints/round-000003.entente'), 100);
  await validatingOn(penguins('dream'));
  const [{ curves }] = await runsIn(experiment);
  expect(curves.train_loss).toEqual(before.train_loss);
  expect(curves['validation/loss']).toEqual([...before['validation/loss'], curvesOf(site.out)['validation/loss'][2]]);
});

/** Keeps the model as it is, and reports what `measures` gives. */
const reporter = (measures) =>
  defineStrategy({
    name: 'reporter',
    version: '1',
    settings: z.looseObject({}),
    create: () => ({ aggregate: ({ round }) => ({ measures: measures(round) }) }),
  });

test('a failure is shown with its reason, and keeps the last good model', async () => {
  const site = federation();
  const plugin = reporter((round) => {
    if (round === 3) throw new Error('No third round.');
    return {};
  });
  await expect(site.run({ strategy: { name: 'reporter' } }, { ...tracked(), plugins: [plugin] })).rejects.toThrow();
  const [run] = await runsIn(experiment);
  expect(run).toMatchObject({ status: 'FAILED', tags: { 'entente.reason': expect.stringContaining('No third') } });
  expect(run.curves).toEqual(curvesOf(site.out));
  expect(await artifactsOf(run)).toContain('checkpoints/round-000002.entente');
});

test("any name and any size keeps within MLflow's limits", async () => {
  const odd = [
    'F1@k (%)',
    'F1#k [%]',
    '../up',
    'a//b',
    'end/',
    'x'.repeat(300),
    `${'x'.repeat(300)}y`,
    'größe',
    '🙂\n',
  ];
  const names = [...odd, ...Array.from({ length: 1100 }, (_, index) => `m${index}`)];
  const settings = Object.fromEntries([
    ...odd.map((name) => [name, '']),
    ...Array.from({ length: 120 }, (_, index) => [`long${index}`, `\0${'語'.repeat(7000)}`]),
  ]);
  const plugin = reporter(() => Object.fromEntries(names.map((name, index) => [name, index])));
  const site = federation();
  const job = { rounds: 1, strategy: { name: 'reporter', ...settings } };
  const { server } = await site.run(job, { ...tracked(), plugins: [plugin] });
  expect(warningsOf(server)).toEqual([]);

  const { experiment: found } = await api(`experiments/get-by-name?experiment_name=${encodeURIComponent(experiment)}`);
  const [{ data }] = (await api('runs/search', { experiment_ids: [found.experiment_id] })).runs;
  const values = data.metrics.filter(({ key }) => key.startsWith('measures/')).map(({ value }) => value);
  expect(values.sort((a, b) => a - b)).toEqual(names.map((_, index) => index));
  expect(data.params.filter(({ key }) => key.startsWith('strategy.'))).toHaveLength(Object.keys(job.strategy).length);
});

test('a store that the server does not pass files on to is said once, and the measures still arrive', async () => {
  await api('experiments/create', { name: experiment, artifact_location: scratch() });
  const site = federation();
  const { server } = await site.run({}, tracked());
  expect(warningsOf(server)).toMatchObject([{ message: expect.stringMatching(/no files.*--artifacts-destination/) }]);
  expect(await runsIn(experiment)).toMatchObject([{ status: 'FINISHED', curves: curvesOf(site.out) }]);
});

test('uploads that are refused hold up neither the measures nor the status', async () => {
  const site = federation();
  const uri = await faultyMlflow(({ method }) => (method === 'PUT' ? 'refuse' : undefined));
  const { server } = await site.run({}, tracked(uri));
  expect(warningsOf(server).at(-1).message).toContain('lacks part of the run');
  expect(await runsIn(experiment)).toMatchObject([{ status: 'FINISHED', curves: curvesOf(site.out) }]);
});

test("MLFLOW_RUN_ID is the server's run, and each party that asks gets its own, with every step", async () => {
  const { experiment_id } = await api('experiments/create', { name: experiment });
  const { run } = await api('runs/create', { experiment_id, run_name: 'given' });
  vi.stubEnv('MLFLOW_RUN_ID', run.info.run_id);
  vi.stubEnv('MLFLOW_EXPERIMENT_ID', experiment_id);
  vi.stubEnv('MLFLOW_TRACKING_URI', MLFLOW);
  const site = federation();
  const own = (name) => (name === 'dream' ? { trackers: { mlflow: true } } : {});
  const { parties } = await site.run({ model_name: 'penguins' }, {}, own);

  const [server, party, ...others] = await runsIn(experiment);
  expect(others).toEqual([]);
  expect(server).toMatchObject({ run_id: run.info.run_id, status: 'FINISHED', curves: curvesOf(site.out) });
  expect(party).toMatchObject({ run_name: 'penguins at dream', status: 'FINISHED' });
  const rounds = parties[1].log.entries.filter(({ event }) => event === 'round');
  expect(party.curves.train_loss).toEqual(rounds.map(({ round, loss }) => [round, loss]));
  // 99 rows make 7 batches.
  expect(party.curves['step/loss'].map(([step]) => step)).toEqual(Array.from({ length: 28 }, (_, i) => i + 1));
  expect(await artifactsOf(party)).toEqual([]);
});
