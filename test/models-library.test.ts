import { defineTrainer, TrainedModel, z } from 'entente/trainers';
import { expect, onTestFinished, test } from 'vitest';
import { floatTensor, SILENT } from '#core';
import { openData } from '#data';
import { Runtime } from '#engine';
import { createRegistry } from '#trainers';
import { Evaluator } from '../packages/trainers/src/evaluation/evaluator.js';
import { evaluationOfTally } from '../packages/trainers/src/evaluation/tally.js';
import { rebuild } from '../packages/trainers/src/prediction/trained-model.js';
import { expectClose } from './support/close.js';
import { folderWith, saveModel } from './support/saved-model.js';

const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));

async function load(changes = {}, plugins = []) {
  const model = await TrainedModel.load(await saveModel(folderWith()('model'), changes), { plugins, log: SILENT });
  onTestFinished(() => model.close());
  return model;
}

async function predict(model, csv, options) {
  const predictions = [];
  for await (const row of model.predict(folderWith({ 'rows.csv': csv })('rows.csv'), options)) predictions.push(row);
  return predictions;
}

const evaluate = (model, csv) => model.evaluate(folderWith({ 'rows.csv': csv })('rows.csv'));

test('predicts raw rows with gaps and unseen categories, and takes any label along', async () => {
  const rows = await predict(await load(), 'ward,ILL,dose\nA,Yes,12\nb,,\nc,maybe,10\n', { keep: ['dose'] });
  const outcome = (logit) => ({
    score: expect.closeTo(sigmoid(logit), 6),
    detail: { no: expect.closeTo(sigmoid(-logit), 6), yes: expect.closeTo(sigmoid(logit), 6) },
  });
  expect(rows).toEqual([
    { id: '1', kept: ['12'], label: 'yes', result: 'yes', unseen: [], ...outcome(2) },
    { id: '2', kept: [''], label: '', result: 'no', unseen: [], ...outcome(-1) },
    { id: '3', kept: ['10'], label: 'maybe', result: 'no', unseen: ['ward'], ...outcome(0) },
  ]);
});

test("among several classes the score is the predicted one's", async () => {
  const model = await load({
    meta: { nnDefine: [{ layer: 'Identity' }], loss: { loss_fn: 'CrossEntropyLoss' } },
    schema: { task: 'multi', classes: ['1', '2', '__proto__'] },
    weights: new Map(),
  });
  const [row] = await predict(model, 'id,dose,ward,ill\nx,10,b,2.0\n');
  expect(row).toMatchObject({
    id: 'x',
    label: '2',
    result: '__proto__',
    score: expect.closeTo(Math.E / (2 + Math.E), 6),
  });
  expect(Object.keys(row.detail)).toEqual(['1', '2', '__proto__']);
});

test('an array file brings its labels along', async () => {
  const at = folderWith({
    'test-images-idx2-ubyte': '\0\0\x08\x02\0\0\0\x02\0\0\0\x03\x7f\0\0\0\0\x7f',
    'test-labels-idx1-ubyte': '\0\0\x08\x01\0\0\0\x02\x01\x01',
  });
  const schema = { columns: [], standardised: false, label: 'y', classes: ['0', '1'] };
  const model = await load({ meta: { dataset: { name: 'array' } }, schema });
  const rows = [];
  for await (const { label, result } of model.predict(at('test-images-idx2-ubyte'))) rows.push({ label, result });
  expect(rows).toEqual([
    { label: '1', result: '1' },
    { label: '1', result: '0' },
  ]);
});

test('a regression gives numbers, and refuses a row that overflows', async () => {
  const weights = new Map([
    ['0.weight', floatTensor([100, 0, 0], [1, 3])],
    ['0.bias', floatTensor([-0.1])],
  ]);
  const schema = { task: 'regression', classes: [], labelShape: [1] };
  const model = await load({ meta: { loss: { loss_fn: 'MSELoss' } }, schema, weights });
  expect(await predict(model, 'dose,ward\n10,a\n')).toEqual([
    { id: '1', kept: [], result: -0.1, score: -0.1, detail: { label: -0.1 }, unseen: [] },
  ]);
  const huge = 'dose,ward,ill\n10,a,1\n1e38,a,2\n';
  await expect(predict(model, huge)).rejects.toThrow('for row 2 the model gives no finite score');
  await expect(evaluate(model, huge)).rejects.toThrow('no finite score');
});

test('rows keep their order across batches, and tallies agree with the exact measures', async () => {
  const doses = Array.from({ length: 5000 }, (_, i) => 5 + ((i * 37) % 1000) / 100);
  const lines = doses.map((dose, i) => `${dose},a,${dose + (i % 7) > 12 ? 'yes' : 'no'}\n`);
  const fileOf = (part) => `dose,ward,ill\n${part.join('')}`;
  const model = await load();
  const scores = (await predict(model, fileOf(lines))).map(({ score }) => score);
  expectClose(
    scores,
    doses.map((dose) => sigmoid((dose - 10) / 2 + 1)),
  );

  const [{ meta }, registry, runtime] = [model.checkpoint, createRegistry(), await Runtime.open()];
  onTestFinished(() => runtime.close());
  const built = rebuild(model, registry);
  const evaluator = new Evaluator({ meta, model: built.model, runtime, registry });
  const trialOf = async (part, signal) => {
    const request = { path: folderWith({ f: fileOf(part) })('f'), labels: 'classes', purpose: 'evaluate', log: SILENT };
    const source = await openData(meta.dataset, registry, { ...request, schema: meta.schema });
    return { weights: built.weights, data: await source.encode(meta.schema), signal };
  };
  const trials = [await trialOf(lines.slice(0, 9)), await trialOf(lines.slice(9))];
  const sumOver = async (count) => {
    const [small, large] = [await count(trials[0]), await count(trials[1])];
    return small.map((sum, i) => sum + large[i]);
  };
  const tallies = await sumOver(async (trial) => (await evaluator.tally(trial, 1)).tally);
  const { measures: summed } = evaluationOfTally(tallies, { schema: meta.schema, registry });
  const exact = await evaluate(model, fileOf(lines));
  expect(Object.keys(summed)).toEqual(['loss', 'accuracy', 'precision', 'recall', 'f1', 'auc', 'ks', 'rows']);
  expectClose(Object.values(summed), Object.values(exact), 1e-3);
  await expect(evaluator.tally(await trialOf(lines, AbortSignal.abort()), 1)).rejects.toThrow('aborted');
});

test("a trainer's own predict gives the scores, from its settings and saved data", async () => {
  const trainer = (predict) =>
    defineTrainer({ name: 'own', version: '1', settings: z.strictObject({ by: z.number() }), create: null, predict });
  const saved = {
    meta: { trainer: { name: 'own', version: '1', by: 2 }, plugins: [{ kind: 'trainer', name: 'own', version: '1' }] },
    extra: { tensors: new Map(), values: { base: 0.125 } },
  };
  const csv = 'dose,ward,ill\n20,a,no\n';
  const model = await load(saved, [
    trainer(({ settings, extra }) => floatTensor([settings.by * extra.values.base], [1, 1])),
  ]);
  expect(await predict(model, csv)).toMatchObject([{ result: 'no', score: 0.25 }]);
  expect(await evaluate(model, csv)).toMatchObject({ accuracy: 1 });
  const wrong = await load(saved, [trainer(() => floatTensor([1, 2, 3], [1, 3]))]);
  await expect(predict(wrong, csv)).rejects.toThrow('must return a float32 tensor of the shape [1, 1] or [1, 2]');
  await expect(load(saved)).rejects.toThrow('needs the trainer plugin "own" in version "1"');
});
