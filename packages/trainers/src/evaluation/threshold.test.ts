import { expect, onTestFinished, test } from 'vitest';
import { Random } from '#core';
import { Runtime } from '../../../engine/src/runtime/runtime.js';
import { createRegistry } from '../built-ins.js';
import { binsOf, countAt, MOST_BINS } from '../metrics/score-bins.js';
import { Model } from '../model/model.js';
import { Evaluator } from './evaluator.js';
import { evaluationOfTally } from './tally.js';
import { startingThreshold, thresholdingOf } from './threshold.js';

const JOB = { threshold: 'auto', loss: { loss_fn: 'BCEWithLogitsLoss' }, dataset: { name: 'table' } };
const schemaOf = (prevalence, more) => ({ task: 'binary', positive: 1, prevalence, ...more });

/** Rows whose classes lie two deviations apart, scored with their true logit plus `bias`. */
function draw(seed, { rows, prevalence, bias = 0 }) {
  const random = new Random(seed, 'scores');
  const counts = new Float64Array(2 * MOST_BINS);
  for (let row = 0; row < rows; row++) {
    const positives = Number(random.uniform() < prevalence);
    const noise = random.normal();
    const logit = 2 * (noise + 2 * positives - 1) + Math.log(prevalence / (1 - prevalence)) + bias;
    countAt(counts, { score: 1 / (1 + Math.exp(-logit)), negatives: 1 - positives, positives });
  }
  return binsOf(counts);
}

const choices = (data, schema = schemaOf(data.prevalence)) =>
  Array.from({ length: 100 }, (_, seed) => thresholdingOf(JOB, schema).choose(draw(seed, data)));

test.each([
  [40, 0.5],
  [300, 0.5],
  [200, 0.03],
])('on %i rows of prevalence %f, chance hardly ever moves the threshold of a true model', (rows, prevalence) => {
  expect(choices({ rows, prevalence }).filter((threshold) => threshold !== prevalence).length).toBeLessThanOrEqual(3);
});

test('enough rows move it to where a biased model decides best', () => {
  // The best logit is the bias.
  const logits = choices({ rows: 1000, prevalence: 0.5, bias: 3 }).map((at) => Math.log(at / (1 - at)));
  expect(Math.max(...logits.map((logit) => Math.abs(logit - 3)))).toBeLessThan(1.3);
});

test('a biased model of a rare class is corrected on few rows', () => {
  const logits = choices({ rows: 200, prevalence: 0.03, bias: 3 }).map((at) => Math.log(at / (1 - at)));
  const near = logits.filter((logit) => Math.abs(logit - (3 + Math.log(3 / 97))) < 1);
  expect(near.length).toBeGreaterThan(90);
});

test('pixels keep one half, unless another threshold overlaps clearly better', () => {
  const { choose } = thresholdingOf(JOB, schemaOf(0.03, { perPixel: true }));
  const bins = (from) => [
    { from: 0.01, negatives: 900, positives: 1 },
    { from: 0.1, negatives: 70, positives: 4 },
    { from, negatives: 0, positives: 25 },
  ];
  expect([choose(bins(0.8)), choose(bins(0.4))]).toEqual([0.5, 0.21]);
});

test('pixels of a rare first class are measured as that class, at the threshold that they choose', async () => {
  const shape = { columns: [], rowShape: [1, 2, 2], labelShape: [2, 2], classes: ['0', '1'], perPixel: true };
  const [schema, registry, runtime] = [
    schemaOf(0.25, { ...shape, positive: 0 }),
    createRegistry(),
    await Runtime.open({}),
  ];
  onTestFinished(() => runtime.close());
  const meta = { nnDefine: [{ layer: 'Identity' }], loss: JOB.loss, trainer: { name: 'fedavg' }, schema };
  const evaluator = new Evaluator({ meta, model: new Model(meta, registry), runtime, registry });
  // The first pixel of each picture is positive, with a probability of only 0.27.
  const tiled = (Type, four, rows) => Type.from({ length: 4 * rows }, (_, i) => four[i % 4]);
  const read = ({ length }) => ({
    x: { dtype: 'float32', shape: [length, 1, 2, 2], data: tiled(Float32Array, [1, 4, 4, 4], length) },
    y: { dtype: 'int32', shape: [length, 2, 2], data: tiled(Int32Array, [0, 1, 1, 1], length) },
  });
  const [request, thresholding] = [{ weights: new Map(), data: { rows: 12, read } }, thresholdingOf(JOB, schema)];
  expect((await evaluator.evaluate(request)).measures).toMatchObject({ iou: 0, recall: 0, auc: 1 });
  const chosen = { threshold: 0.076, measures: { iou: 1, recall: 1, precision: 1, auc: 1 } };
  expect(await evaluator.evaluate({ ...request, thresholding })).toMatchObject(chosen);
  const { tally } = await evaluator.tally(request, 10);
  expect(evaluationOfTally(tally, { schema, registry, thresholding })).toMatchObject(chosen);
});

test("the start follows the loss's class weights and smoothing, and is unknown under other losses", () => {
  const startWith = (loss, positive = 1) => startingThreshold({ ...JOB, loss }, schemaOf(0.1, { positive }), 0.1);
  expect(startWith({ loss_fn: 'BCEWithLogitsLoss', pos_weight: 9 })).toBe(0.5);
  expect(startWith({ loss_fn: 'CrossEntropyLoss', weight: [3, 1] }, 0)).toBe(0.25);
  expect(startWith({ loss_fn: 'CrossEntropyLoss', label_smoothing: 0.2 })).toBe(0.18);
  expect(startWith({ loss_fn: 'L1Loss' })).toBeUndefined();
});

test('a run that Entente 0.1.0 began gets none', () => {
  expect(thresholdingOf(JOB, { task: 'binary' })).toBeUndefined();
});
