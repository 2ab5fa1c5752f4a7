import { readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { parseJob, Random, SILENT } from '#core';
import { createRegistry, dryRun, inspectTable } from '#trainers';
import { TrainedModel } from '../packages/trainers/src/prediction/trained-model.js';
import { starterJob } from '../packages/trainers/src/starter/job-text.js';
import { entente, ROOT, succeed } from './support/command.js';
import { folderWith, saveModel } from './support/saved-model.js';

const penguins = (name) => `${ROOT}examples/penguins/${name}.csv`;
const csvOf = (header, rows, line) => [header, ...Array.from({ length: rows }, (_, i) => line(i).join())].join('\n');

async function starterFor(csv, options) {
  const path = folderWith({ 'table.csv': csv })('table.csv');
  return parse(
    starterJob(await inspectTable(path, { label: 'y', registry: createRegistry(), log: SILENT, ...options })),
  );
}

async function measuresOf(run, path) {
  const model = await TrainedModel.load(run, { log: SILENT });
  return model.evaluate(path).finally(() => model.close());
}

test("one island's starter job trains well on all three", async () => {
  const at = folderWith();
  const classes = ['Adelie', 'Chinstrap', 'Gentoo'].flatMap((name) => ['--class', name]);
  const { stderr } = await succeed(
    'init',
    penguins('biscoe'),
    '--label',
    'species',
    ...classes,
    '--out',
    at('job.yaml'),
  );
  expect(stderr).toContain('does not learn from "id"');
  const parties = ['biscoe', 'dream', 'torgersen'].flatMap((name) => ['--party', `${name}=${penguins(name)}`]);
  await succeed('simulate', at('job.yaml'), ...parties, '--out', at('run'));
  expect((await measuresOf(at('run'), penguins('test'))).accuracy).toBeGreaterThan(0.95);
});

test('a starter job learns a label in the hundreds of thousands', async () => {
  const random = new Random(1);
  const houses = () =>
    csvOf('area,age,price', 200, () => {
      const [area, age] = [random.uniform(40, 200), random.uniform(0, 80)];
      return [area, age, 400_000 + area * (3000 - 20 * age) + random.normal(0, 10_000)];
    });
  const at = folderWith({ 'train.csv': houses(), 'test.csv': houses() });
  await succeed('init', at('train.csv'), '--label', 'price', '--out', at('job.yaml'));
  await succeed('simulate', at('job.yaml'), '--data', at('train.csv'), '--parties', '2', '--out', at('run'));
  expect((await measuresOf(at('run'), at('test.csv'))).r2).toBeGreaterThan(0.95);
});

test('identifiers, free text and empty columns are left out, and amounts are not', async () => {
  const header = 'PatientId,visit,"note: #1",income,body mass index,site_code,blank,y';
  const csv = csvOf(header, 60, (i) => [7 * i, 100 + i, `text ${i % 40}`, 1000 + i * i, 20 + i / 7, i % 3, '', i % 2]);
  const { dataset } = await starterFor(csv);
  expect(dataset).toMatchObject({
    id: 'PatientId',
    features: ['income', 'body mass index', 'site_code'],
    ignore: ['visit', 'note: #1', 'blank'],
    categorical: ['site_code'],
  });
});

test.each([
  [(i) => ['no', 'yes'][i % 2], {}, 'BCEWithLogitsLoss'],
  [(i) => i % 4, {}, 'CrossEntropyLoss'],
  [(i) => i % 4, { task: 'regression' }, 'MSELoss'],
  [(i) => i % 20, {}, 'MSELoss'],
  [(i) => (i % 3) / 4, {}, 'MSELoss'],
])('the label %s with %j gets %s', async (label, options, loss) => {
  expect(
    (
      await starterFor(
        csvOf('x,y', 40, (i) => [i / 3, label(i)]),
        options,
      )
    ).loss.loss_fn,
  ).toBe(loss);
});

test('init explains a wrong label, and one that never varies', async () => {
  await expect(starterFor('size,kind\n1,a\n2,b\n', { label: 'kynd' })).rejects.toThrow('The nearest is "kind"');
  await expect(starterFor('x,y\n1,a\n2,a\n')).rejects.toThrow('name them all with --class');
});

const JOB = {
  rounds: 1,
  nn_define: [{ layer: 'Linear', out_features: 3 }],
  loss: { loss_fn: 'CrossEntropyLoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1 },
  dataset: { label: 'Species' },
};

test('check shows what was understood at a party with one class of three', async () => {
  const { stdout } = await succeed('check', folderWith({ job: JOB })('job'), '--data', penguins('torgersen'));
  for (const line of [
    /43 rows/,
    /Sex +category \(2 values\) +5/,
    /Adelie +43/,
    /2 more classes/,
    /Linear +\[3\] +21/,
  ]) {
    expect(stdout).toMatch(line);
  }
});

test("check names the job's line, and keeps to the party's limits", async () => {
  const at = folderWith({ job: JOB, typo: JSON.stringify({ ...JOB, trainer: { batchsize: 4 } }, null, 1) });
  const line =
    readFileSync(at('typo'), 'utf8')
      .split('\n')
      .findIndex((text) => text.includes('batchsize')) + 1;
  const typo = await entente('check', at('typo'), '--data', penguins('dream'));
  expect(typo).toMatchObject({
    code: 2,
    stderr: expect.stringContaining(`line ${line}: trainer: unknown key "batchsize"`),
  });
  const strict = await entente('check', at('job'), '--data', penguins('dream'), '--max-categories', '1');
  expect(strict).toMatchObject({ code: 2, stderr: expect.stringContaining('more than 1 distinct value') });
});

test("check holds the data against a warm start's columns", async () => {
  const job = { ...JOB, nn_define: [{ layer: 'Linear', out_features: 1 }], loss: { loss_fn: 'BCEWithLogitsLoss' } };
  const at = folderWith({
    job: { ...job, dataset: { label: 'ill' }, initial_weights: 'start' },
    data: 'dose,ill\n1,no\n',
  });
  await saveModel(at('start'));
  expect(await entente('check', at('job'), '--data', at('data'))).toMatchObject({
    code: 2,
    stderr: expect.stringContaining('no column "ward"'),
  });
});

test('a dry run refuses a net with too few outputs, and explains a wrong input size', async () => {
  const withLayer = (layer) =>
    dryRun(parseJob({ ...JOB, nn_define: [{ layer: 'Linear', ...layer }] }), {
      path: penguins('test'),
      registry: createRegistry(),
      log: SILENT,
    });
  await expect(withLayer({ out_features: 2 })).rejects.toThrow('has 3 classes');
  await expect(withLayer({ in_features: 7, out_features: 3 })).rejects.toThrow('dataset.categories settles them');
});
