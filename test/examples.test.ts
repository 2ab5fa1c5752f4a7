import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { expect, test } from 'vitest';
import { historyOf } from './support/federation.js';
import { filesUnder, runExample, textOf } from './support/manual.js';
import { leaderboardOf } from './support/search.js';

const accuracyOf = ({ out }) => historyOf(out).at(-1).validation.accuracy;

// Examples that show one feature at depth are run beside that feature's other tests, and those that need Python in python/tests.
test("every example that needs no download is run from its README's commands", () => {
  const tests = filesUnder('test', '.test.ts').map(textOf).join();
  const jobs = filesUnder('examples', '.yaml')
    .map((path) => path.slice('examples/'.length))
    .filter((job) => !/fashion-mnist|landsat|pytorch|scikit-learn/.test(job));
  const demo = 'penguins/job.yaml';
  expect(jobs.filter((job) => !tests.includes(`runExample('${job}'`))).toEqual([demo]);
  expect(JSON.parse(textOf('package.json')).scripts.demo).toContain(demo);
});

test('a trainer, a layer and a loss from plugins learn the penguins', async () => {
  expect(accuracyOf(await runExample('plugins/job.yaml'))).toBeGreaterThan(0.9);
});

test('a workflow from a plugin counts the rows of all three islands', async () => {
  const { out } = await runExample('plugins/histogram.yaml');
  const { columns } = JSON.parse(readFileSync(join(out, 'results.json'), 'utf8'));
  const masses = ['biscoe', 'dream', 'torgersen']
    .flatMap((island) => parse(textOf(`examples/penguins/${island}.csv`), { columns: true }))
    .map((row) => parseFloat(row['Body Mass (g)']))
    .filter(Number.isFinite);
  const { counts, parties } = columns['Body Mass (g)'];
  expect([parties, counts.reduce((sum, count) => sum + count)]).toEqual([3, masses.length]);
});

test('a data set from a plugin trains and predicts', async () => {
  const run = await runExample('recordings/job.yaml');
  expect(accuracyOf(run)).toBeGreaterThan(0.9);
  expect(run.stdout).toContain('predict_result');
});

test('FedNova learns the penguins', async () => {
  expect(accuracyOf(await runExample('algorithms/fednova.yaml'))).toBeGreaterThan(0.9);
});

test('one poisoning party wrecks fedavg, and not median', async () => {
  expect(accuracyOf(await runExample('poisoning/fedavg.yaml'))).toBeLessThan(0.5);
  expect(accuracyOf(await runExample('poisoning/median.yaml'))).toBeGreaterThan(0.93);
});

test('Hyperband drops some configurations under secure aggregation', async () => {
  const { out } = await runExample('search/penguins-federated.yaml', { rounds: 3 });
  const { summary, configurations } = leaderboardOf(out);
  expect(summary).toMatchObject({ finished: true, mode: 'federated' });
  expect(new Set(configurations.map(({ status }) => status))).toEqual(new Set(['completed', 'dropped']));
});
