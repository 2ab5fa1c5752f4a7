import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { TrainedModel } from 'entente/trainers';
import { ROOT } from './support/command.js';
import { federation, manifestOf, recorder } from './support/federation.js';
import { scratch } from './support/scratch.js';

const caseFile = (path) => join(ROOT, 'test/cases', path);

function table(header, count, rowOf) {
  const path = join(scratch(), 'data.csv');
  writeFileSync(path, [header, ...Array.from({ length: count }, (_, i) => rowOf(i))].join('\n'));
  return path;
}

const LINEAR = {
  rounds: 2,
  nn_define: [{ layer: 'Linear', out_features: 1 }],
  loss: { loss_fn: 'BCEWithLogitsLoss' },
  optimizer: { optimizer: 'Adam', lr: 0.1 },
};

/** Trains under masks, with a party for each file. */
async function train(files, job) {
  const site = federation();
  const names = files.map((_, i) => `p${i}`);
  const server = await site.serve({ ...LINEAR, parties: names, ...job });
  const parties = names.map((name, i) => site.party(name, { data: files[i] }));
  const { checkpoint, last } = await server.finished;
  await Promise.all(parties.map(({ finished }) => finished));
  return { out: site.out, schema: checkpoint.meta.schema, last, server, parties };
}

async function withModel(out, use) {
  const model = await TrainedModel.load(out, { log: recorder() });
  return use(model).finally(() => model.close());
}

const predict = (out, path) =>
  withModel(out, async (model) => {
    const rows = [];
    for await (const row of model.predict(path)) rows.push(row);
    return rows;
  });

/** The export's scores in plain onnxruntime. */
async function served(out, feeds) {
  const session = await ort.InferenceSession.create(join(out, manifestOf(out).models.best.onnx));
  expect(session.inputNames).toEqual(Object.keys(feeds));
  return [...(await session.run(feeds)).scores.data];
}

async function expectServedAsPredicted(out, path, feeds) {
  const predicted = (await predict(out, path)).map(({ score }) => expect.closeTo(score, 5));
  expect(await served(out, feeds)).toEqual(predicted);
}

const numbers = (...values) => new ort.Tensor(Float64Array.from(values));
const texts = (...values) => new ort.Tensor('string', values);

const namesWith = ({ columns }, flag) => columns.filter((column) => column[flag]).map(({ name }) => name);

describe('flags for empty cells', () => {
  // Only that `test` is empty tells the class. `rare` has nine gaps at each party.
  const visits = (gaps) =>
    table(
      'age,test,rare,y',
      40,
      (i) => `${30 + (i % 7)},${gaps && i % 2 ? '' : i % 5},${i < 9 ? '' : i % 3},${gaps ? i % 2 : 0}`,
    );
  const dataset = { label: 'y', missing_flags: true };

  test('true flags the columns that some party has ten gaps of, and the net learns from that', async () => {
    const { schema, out } = await train([visits(false), visits(true)], { rounds: 12, dataset });
    expect(namesWith(schema, 'missingFlag')).toEqual(['test']);
    expect(schema.rowShape).toEqual([4]);
    const rows = await predict(out, visits(true));
    expect(rows.map(({ result }) => result)).toEqual(rows.map(({ label }) => label));

    const warm = await train([visits(false), visits(false)], { initial_weights: out, dataset: { label: 'y' } });
    expect(warm.schema).toEqual(schema);
    await expect(
      train([], { parties: ['a', 'b'], initial_weights: out, dataset: { missing_flags: ['age'] } }),
    ).rejects.toThrow(/missing_flags: .*such flags for "test"/);
  });

  test('every number column gets one where no sums leave', async () => {
    const privacy = { noise_multiplier: 1, max_grad_norm: 1 };
    const { schema } = await train([visits(true), visits(true)], { privacy, dataset: { ...dataset, scale: 'none' } });
    expect(namesWith(schema, 'missingFlag')).toEqual(['age', 'test', 'rare']);
  });

  test('a list is taken as it is, and a name that is no number column is refused', async () => {
    const files = [visits(true), visits(true)];
    const { schema } = await train(files, { dataset: { missing_flags: ['RARE'] } });
    expect(namesWith(schema, 'missingFlag')).toEqual(['rare']);
    await expect(train(files, { dataset: { missing_flags: ['tset'] } })).rejects.toThrow(
      /"tset", which is not a feature/,
    );
  });
});

describe('frozen-warning: a label far from 0', () => {
  const homes = caseFile('frozen-warning/homes.csv');
  const [header, ...lines] = readFileSync(homes, 'utf8').trim().split('\n');
  const prices = lines.map((line) => Number(line.split(',')[2]));
  const mean = (values) => values.reduce((sum, value) => sum + value) / values.length;
  const deviation = Math.sqrt(mean(prices.map((price) => (price - mean(prices)) ** 2)));
  const halves = () => [table(header, 20, (i) => lines[i]), table(header, 40, (i) => lines[20 + i])];
  const job = { loss: { loss_fn: 'MSELoss' }, dataset: { label: 'y', label_scale: 'standard' } };

  test("is scaled by the federation's sums, and predicted and measured in its own units", async () => {
    const { schema, out, server } = await train(halves(), { ...job, rounds: 10 });
    expect(schema.labelScaling.mean).toBeCloseTo(mean(prices), 6);
    expect(schema.labelScaling.deviation).toBeCloseTo(deviation, 6);
    expect(server.log.text()).not.toMatch(/frozen/);
    const errors = (await predict(out, homes)).map(({ result }, i) => result - prices[i]);
    const { rmse, loss } = await withModel(out, (model) => model.evaluate(homes));
    // The columns say little of the price. Without the scaling, the error would be the mean: five deviations.
    expect(rmse).toBeLessThan(1.1 * deviation);
    expect(rmse).toBeCloseTo(Math.sqrt(mean(errors.map((error) => error ** 2))), 0);
    expect(loss).toBeCloseTo((rmse / deviation) ** 2, 4);
  });

  test('is declared under differential privacy', async () => {
    const privacy = { noise_multiplier: 1, max_grad_norm: 1 };
    await expect(train(halves(), { ...job, privacy })).rejects.toThrow(/the label's mean and deviation would leave/);
    const scaling = { rooms: { mean: 3, deviation: 1 }, area: { mean: 90, deviation: 30 } };
    const declared = (more) => ({ ...job, privacy, dataset: { ...job.dataset, scaling: { ...scaling, ...more } } });
    await expect(train(halves(), declared())).rejects.toThrow(/scaling lacks the label "y"/);
    const y = { mean: 140_000, deviation: 30_000 };
    expect((await train(halves(), declared({ y }))).schema.labelScaling).toEqual(y);
  });

  test('a class is not scaled', async () => {
    await expect(train(halves(), { dataset: job.dataset })).rejects.toThrow(/only a regression has a label to scale/);
  });
});

describe('the ONNX export', () => {
  test('takes each column by name, as it is written', async () => {
    const wards = ['A+ (west)', 'Zürich Nord', '.*'];
    const header = 'v0,scores,ward,y';
    const rowOf = (i) => `${1e9 + (i % 7)},${i % 2 ? '' : i % 5},${wards[i % 3]},${i % 3 ? 0 : 1}`;
    const { out } = await train([table(header, 36, rowOf), table(header, 33, rowOf)], {
      dataset: { missing_flags: true },
    });
    const cells = [' a+ (WEST) ', 'ZU\u0308RICH  nord', '.*', 'unseen', ''];
    const path = table(header, 5, (i) => `${1e9 + i},${i === 1 ? '' : i},${cells[i]},0`);
    const v0 = numbers(...cells.map((_, i) => 1e9 + i));
    await expectServedAsPredicted(out, path, { v0, scores_: numbers(0, NaN, 2, 3, 4), ward: texts(...cells) });
  });

  test('of numbers alone takes one matrix, and makes the flags and scales the label back', async () => {
    const rowOf = (i) => `${i % 2 ? '' : i},${i % 7},${20 + (i % 2)}`;
    const job = { loss: { loss_fn: 'MSELoss' }, dataset: { missing_flags: true, label_scale: 'standard' } };
    const { out } = await train([table('a,b,y', 20, rowOf), table('a,b,y', 22, rowOf)], job);
    const input = new ort.Tensor(Float32Array.of(0, 0, NaN, 1), [2, 2]);
    await expectServedAsPredicted(out, table('a,b,y', 2, rowOf), { input });
  });
});
