import { join } from 'node:path';
import { afterEach, beforeEach, expect, test, vi } from 'vitest';
import { succeed } from '../support/command.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins } from '../support/federation.js';
import { scratch } from '../support/scratch.js';
import { leaderboardOf, overRates } from '../support/search.js';
import { artifactsOf, curvesOf, MLFLOW, newExperiment, readEvents, runsIn } from './support.js';

const STATUSES = { completed: 'FINISHED', dropped: 'KILLED', failed: 'FAILED' };
const validate = penguins('test');
let experiment;
const trackers = () => ({ mlflow: { uri: MLFLOW, experiment, pause: 0 } });
const tracked = () => ({ validate, trackers: trackers(), trackerWait: 100 });

beforeEach(() => {
  experiment = newExperiment();
  vi.stubEnv('HOME', scratch());
});
afterEach(() => vi.unstubAllEnvs());

/** MLflow holds one run for the search in `out`, and under it one for each configuration. Returns the first. */
async function expectTreeOf(out) {
  const runs = (await runsIn(experiment)).filter(({ tags }) => !tags['entente.party']);
  const { summary, configurations } = leaderboardOf(out);
  expect(runs).toHaveLength(configurations.length + 1);
  const parent = runs.find(({ tags }) => !tags['mlflow.parentRunId']);
  expect(parent).toMatchObject({
    status: 'FINISHED',
    tags: { 'winner.configuration': String(summary.winner), 'winner.score': String(configurations[0].score) },
  });
  for (const { configuration, folder, status, settings } of configurations) {
    const child = runs.find(({ run_name: name }) => name === `configuration ${configuration}`);
    const { reason, models } = manifestOf(join(out, folder));
    expect(child).toMatchObject({
      status: STATUSES[status],
      params: { 'optimizer.lr': String(settings['optimizer.lr']) },
      tags: { 'mlflow.parentRunId': parent.run_id, ...(reason && { 'entente.reason': reason }) },
      curves: curvesOf(join(out, folder)),
    });
    if (status !== 'failed') expect(await artifactsOf(child)).toContain(models.last_1.checkpoint);
  }
  return parent;
}

test.for(['hopping', 'federated'])(
  'a %s search that is stopped has a child run for each configuration',
  async (mode) => {
    const search = overRates([0.3, 0.03, 0.003, 1e30], { mode, method: 'hyperband', eta: 2 });
    const job = { ...search, rounds: 4, optimizer: { optimizer: 'SGD' } };
    const site = federation();
    const first = await site.serve(job, tracked());
    const parties = ISLANDS.map((name) => site.party(name));
    await first.log.says(/Round 1\/4/);
    await Promise.all([first, ...parties].map(({ stop }) => stop()));
    const stopped = await runsIn(experiment);
    expect(stopped.filter(({ status }) => status === 'RUNNING')).toEqual([]);

    const { leaderboard } = await site.run(job, tracked());
    expect(new Set(leaderboard.configurations.map(({ status }) => status))).toEqual(new Set(Object.keys(STATUSES)));
    const parent = await expectTreeOf(site.out);
    expect(stopped.map(({ run_id: id }) => id)).toContain(parent.run_id);
    const files = ['leaderboard.csv', 'leaderboard.json', 'winner.job.json', manifestOf(site.out).models.last_1.onnx];
    expect(await artifactsOf(parent)).toEqual(expect.arrayContaining(files));
  },
);

test('a search is sent afterwards, and a warm start brings the earlier rounds along', async () => {
  const site = federation();
  await site.run({ ...overRates([0.01, 0.02]), rounds: 2 }, { validate });
  await succeed('track', site.out, '--mlflow', MLFLOW, '--mlflow-experiment', experiment);
  await expectTreeOf(site.out);

  experiment = newExperiment();
  const out = join(site.folder, 'second');
  await site.run({ ...overRates([0.01, 0.03], { warm_start: site.out }), rounds: 3 }, { ...tracked(), out });
  await expectTreeOf(out);
  const kept = join(out, 'configs/0');
  expect(historyOf(kept)).toHaveLength(3);
  expect((await readEvents(kept)).scalars).toMatchObject(curvesOf(kept, Math.fround));
});

test("a party's own runs form the same tree", async () => {
  const own = (name) => (name === 'dream' ? { trackers: trackers(), validate, trackerWait: 100 } : { validate });
  await federation().run({ ...overRates([0.01, 0.02]), model_name: 'penguins', rounds: 2 }, {}, own);
  const [zero, one, parent, ...others] = await runsIn(experiment);
  expect(others).toEqual([]);
  expect(parent).toMatchObject({ run_name: 'penguins at dream', status: 'FINISHED' });
  for (const [child, lr] of [
    [zero, '0.01'],
    [one, '0.02'],
  ]) {
    expect(child).toMatchObject({
      status: 'FINISHED',
      params: { 'optimizer.lr': lr },
      tags: { 'mlflow.parentRunId': parent.run_id },
    });
    expect(child.curves['validation/loss'].map(([round]) => round)).toEqual([1, 2]);
    // Two rounds of 7 batches.
    expect(child.curves['step/loss']).toHaveLength(14);
  }
});
