import { expect, test } from 'vitest';
import { floatTensor } from '#core';
import { runtime } from '../../../engine/src/testing/compute.js';
import { exportOnnx } from '../export/onnx.js';
import { Predictor } from '../model/predictor.js';
import { expectClose, modelOf, runOnnx, trainerOf } from '../testing/models.js';

const x = [-2, 0.5, 1];
const sigmoid = x.map((value) => 1 / (1 + Math.exp(-value)));
const softmax = x.map((value) => Math.exp(value) / x.reduce((sum, own) => sum + Math.exp(own), 0));
const logSoftmax = { layer: 'LogSoftmax', dim: 1 };

test.each([
  [{ loss_fn: 'BCEWithLogitsLoss' }, { layer: 'Identity' }, sigmoid],
  [{ loss_fn: 'BCELoss' }, { layer: 'Sigmoid' }, sigmoid],
  [{ loss_fn: 'CrossEntropyLoss' }, { layer: 'Identity' }, softmax],
  [{ loss_fn: 'KLDivLoss' }, logSoftmax, softmax],
  [{ loss_fn: 'KLDivLoss', log_target: true }, logSoftmax, softmax.map(Math.log)],
  [{ loss_fn: 'MSELoss' }, logSoftmax, softmax.map(Math.log)],
])('a regression under %j predicts what its labels are, in ONNX too', async (loss, layer, expected) => {
  const model = modelOf([layer], [3], { shape: [3] }, { loss });
  const rows = floatTensor(x, [1, 3]);
  expectClose((await new Predictor(model, runtime).run(new Map(), { x: rows })).scores.data, expected);
  expectClose((await runOnnx(exportOnnx(model, new Map()), rows)).scores.data, expected);
});

test.each(['CrossEntropyLoss', 'BCEWithLogitsLoss'])('%s learns soft labels as they are', async (loss_fn) => {
  const soft = [0.7, 0.2, 0.1, 0.3, 0.3, 0.4];
  const rows = { x: floatTensor([1, 0, 0, 1], [2, 2]), y: floatTensor(soft, [2, 3]) };
  const job = {
    nn_define: [{ layer: 'Linear', out_features: 3 }],
    loss: { loss_fn },
    optimizer: { optimizer: 'SGD', lr: 2 },
    trainer: { local_epochs: 300 },
  };
  const { model, train } = await trainerOf(job, rows, { shape: [3] });
  const { weights, loss } = await train();
  expectClose((await new Predictor(model, runtime).run(weights, rows)).scores.data, soft, 1e-3);
  const entropy = (shares) => shares.reduce((sum, share) => sum - share * Math.log(share), 0);
  const least = loss_fn === 'CrossEntropyLoss' ? entropy(soft) / 2 : entropy(soft.flatMap((p) => [p, 1 - p])) / 6;
  expect(loss).toBeCloseTo(least, 4);
});

test.each([-0.1, 70])('a binary loss refuses the label %d', async (label) => {
  const rows = { x: floatTensor([1, 2], [2, 1]), y: floatTensor([0.5, label], [2, 1]) };
  const job = { nn_define: [{ layer: 'Linear', out_features: 1 }], loss: { loss_fn: 'BCEWithLogitsLoss' } };
  await expect(trainerOf(job, rows, { shape: [1] })).rejects.toThrow('takes labels from 0 to 1');
});
