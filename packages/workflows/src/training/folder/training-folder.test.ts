import { mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { z } from 'zod';
import { loggerFrom, NO_EXTRA_DATA, parseJob, Random, SILENT, tensorsDigest } from '#core';
import { defineDataset } from '#data';
import { checkpointName } from '#protocol';
import { createRegistry, exportOnnx, Model } from '#trainers';
import { heldRound, holdRound } from './held-round.js';
import { advance } from './progress.js';
import { Pruner } from './pruner.js';
import { TrainingFolder } from './training-folder.js';

const SCHEMA = {
  task: 'regression',
  columns: [],
  standardised: false,
  rowShape: [4],
  label: 'y',
  classes: [],
  labelShape: [1],
};
const JOB = {
  rounds: 100,
  keep_last: 2,
  loss: { loss_fn: 'MSELoss' },
  optimizer: { optimizer: 'SGD' },
  dataset: { name: 'array' },
};

function scratch() {
  const path = mkdtempSync(join(tmpdir(), 'entente-test-'));
  onTestFinished(() => rmSync(path, { recursive: true, force: true }));
  return path;
}

/** A folder whose rounds need no parties. Each round's loss is lower than the last. */
async function open({ path = scratch(), width = 3, plugins = [], exportsAtEnd, ...changes } = {}) {
  const linear = (size) => ({ layer: 'Linear', out_features: size });
  const net = [linear(width), { layer: 'BatchNorm1d' }, linear(width), linear(1)];
  const plan = { job: parseJob({ ...JOB, nn_define: net, ...changes }), registry: createRegistry(plugins) };
  const warnings = [];
  const log = loggerFrom((level, message) => level === 'warn' && warnings.push(message));
  const { folder } = await TrainingFolder.open({
    ...plan,
    path,
    log,
    exportsAtEnd,
    bind: async () => ({ job: {}, plugins: [] }),
  });
  let closing;
  const close = () => (closing ??= folder.close());
  onTestFinished(close);
  const meta = { ...plan.job, nnDefine: net, schema: SCHEMA, plugins: [] };
  const model = new Model(meta, plan.registry);
  const commit = async (options) => {
    const round = (folder.progress?.record.round ?? 0) + 1;
    const record = { round, train_loss: 1 / round, parties: [] };
    const notes = advance(
      folder.progress,
      { record, validatedByServer: false, savedState: new Map(), strategy: '' },
      plan,
    );
    const weights = model.initialWeights(new Random(round));
    const facts = {
      runId: folder.run.run_id,
      ententeVersion: '0',
      lossHistory: [],
      bestRound: round,
      converged: false,
    };
    const checkpoint = { ...facts, meta, round, weights, optimizerState: weights, extra: NO_EXTRA_DATA, notes };
    const entry = { message: 'Merged.', fields: {} };
    await folder.commit({ checkpoint, progress: notes, entry }, (_, { model }) => options?.attest(model));
    return weights;
  };
  const published = (holds) =>
    new Promise((resolve) => folder.watch({ published: (manifest) => holds(manifest) && resolve(manifest) }));
  return {
    folder,
    path,
    meta,
    model,
    warnings,
    commit,
    published,
    close,
    read: (name) => readFileSync(join(path, name)),
  };
}

test('an export is pending, and then in the background becomes the file that `entente export` writes', async () => {
  // Wide enough for a tensor to be streamed in several pieces.
  const { model, commit, published, read } = await open({ width: 600 });
  const pending = published(({ models }) => models.last_1);
  const ready = published(({ models }) => models.last_1?.onnx);
  const weights = await commit();
  expect((await pending).models.last_1).toMatchObject({ export: 'pending', onnx: null, inference_config: null });
  const { done_flag: done, models } = await ready;
  expect([done, read(models.last_1.onnx).equals(exportOnnx(model, weights))]).toEqual([false, true]);
});

test('exports skip the rounds that outpace them, and are complete at the end', async () => {
  vi.useFakeTimers({ toFake: ['setTimeout', 'clearTimeout'] });
  onTestFinished(() => vi.useRealTimers());
  const { folder, path, commit, published } = await open();
  const exported = () => readdirSync(join(path, 'exports')).map((name) => Number(/\d+/.exec(name)[0]));
  const afterRounds = async (rounds) => {
    for (let round = 0; round < rounds; round++) await commit();
    const ready = published(({ models }) => models.last_1.onnx);
    vi.runOnlyPendingTimers();
    await ready;
  };
  await afterRounds(1);
  await afterRounds(8);
  expect(exported()).toEqual([1, 9]);
  await folder.conclude({ status: 'completed' });
  expect(exported()).toEqual([1, 8, 9]);
});

test('a damaged checkpoint is never exported, and does not keep the run from ending', async () => {
  const { folder, path, commit, read, warnings } = await open({ exportsAtEnd: true });
  await commit();
  await commit();
  const bytes = read(checkpointName(1));
  bytes[bytes.length - 40] ^= 1;
  writeFileSync(join(path, checkpointName(1)), bytes);
  await folder.conclude({ status: 'completed' });
  const { last_1: sound, last_2: damaged } = folder.manifest.models;
  expect([sound.export, damaged.export, damaged.onnx]).toEqual(['ready', 'unavailable', null]);
  expect([damaged.export_reason, ...warnings]).toEqual([
    expect.stringMatching(/checksum/),
    expect.stringMatching(/Round 1/),
  ]);
  expect(readdirSync(join(path, 'exports'))).toEqual(['round-000002.onnx']);
});

test('a round that runs again loses its earlier export', async () => {
  const first = await open();
  await first.commit();
  await first.commit();
  await first.folder.conclude({ status: 'stopped' });
  await first.close();
  writeFileSync(join(first.path, checkpointName(2)), 'damaged');
  const { folder, path } = await open({ path: first.path });
  expect(folder.manifest).toMatchObject({ status: 'running', models: { last_1: { round: 1, export: 'ready' } } });
  expect(readdirSync(join(path, 'exports'))).toEqual(['round-000001.onnx']);
});

test('a round is attested with the digest of its weights, and does not count if that fails', async () => {
  const { folder, path, commit } = await open();
  const attest = vi.fn();
  const weights = await commit({ attest });
  expect(attest.mock.calls).toEqual([[tensorsDigest(weights)]]);
  attest.mockImplementation(() => expect.fail('The audit log is full.'));
  await expect(commit({ attest })).rejects.toThrow('The audit log is full.');
  expect([folder.progress.record.round, readdirSync(join(path, 'checkpoints')).length]).toEqual([1, 1]);
});

test('watchers are heard in order, may keep a round, and cannot stop the run', async () => {
  const { folder, path, commit, close, read, warnings } = await open();
  const isDone = () => JSON.parse(read('train_result.json')).done_flag;
  const seen = [];
  folder.watch({ concluding: () => Promise.reject(new Error('out of order')) });
  folder.watch({
    committed: ({ record }) => record.round === 1 && folder.keep(1),
    async concluding({ models }) {
      seen.push([await Promise.resolve(models.best.export), isDone()]);
      writeFileSync(join(path, 'report.html'), '');
    },
    concluded: ({ report }) => void seen.push([report, isDone()]),
  });
  for (let round = 0; round < 5; round++) await commit();
  await folder.conclude({ status: 'completed' });
  await close();
  expect(seen).toEqual([
    ['ready', false],
    ['report.html', true],
  ]);
  expect([warnings, folder.checkpoints.rounds]).toEqual([[expect.stringContaining('out of order')], [5, 4, 1]]);
});

test("a folder can stand for a subfolder's run", async () => {
  const root = await open();
  const inner = await open({ path: join(root.path, 'configs/3') });
  await inner.commit();
  await inner.folder.conclude({ status: 'completed' });
  await root.folder.listModelsOf('configs/3');
  await root.folder.conclude({ status: 'completed' });
  const { label_dict: labels, models } = root.folder.manifest;
  const { checkpoint, onnx, inference_config: config } = models.best;
  for (const name of [labels, checkpoint, onnx, config]) expect(root.read(name).length).toBeGreaterThan(0);
});

test('the inference config gives the ports, and what the caller and the graph each do', async () => {
  const { folder, commit, read } = await open({ dataset: { name: 'array', channels: 'last' } });
  await commit();
  await folder.conclude({ status: 'completed' });
  expect(JSON.parse(read('inference_config.json'))).toMatchObject({
    inputs: [{ name: 'input', dtype: 'float32', shape: ['rows', 4] }],
    outputs: [{ name: 'scores', shape: ['rows', 1], meaning: 'values' }, { name: 'outputs' }],
    preprocessing: { dataset: 'array', array: 'x', values: 'numbers', channels: 'last' },
    in_graph: { divides_by_255: false, fills_nan_with_mean: false, standardises: false },
  });
});

test.each([
  [({ settings, schema }) => ({ ...settings, size: schema.rowShape }), { dataset: 'sound', rate: 8000, size: [4] }, 0],
  [undefined, { dataset: 'sound' }, 1],
])(
  "a data set's own preprocessing is in the inference config, or its lack is",
  async (preprocessing, expected, warned) => {
    const settings = z.object({ rate: z.number().default(8000) });
    const plugins = [defineDataset({ name: 'sound', version: '1', settings, preprocessing })];
    const { folder, commit, read } = await open({ plugins, dataset: { name: 'sound' } });
    await commit();
    await folder.conclude({ status: 'completed' });
    const config = JSON.parse(read(folder.manifest.models.best.inference_config));
    expect([config.preprocessing, config.warnings.length]).toEqual([expected, warned]);
  },
);

test('a round that a manifest named outlasts it by two seconds, and one that none named goes at once', async () => {
  vi.useFakeTimers();
  onTestFinished(() => vi.useRealTimers());
  const removed = [];
  const pruner = new Pruner([1], async (round) => void removed.push(round), SILENT);
  pruner.published(new Set([4]), [1, 2, 3]);
  const release = pruner.keep(1);
  pruner.published(new Set([6]), [4]);
  await vi.advanceTimersByTimeAsync(1999);
  expect(removed).toEqual([2, 3]);
  await vi.advanceTimersByTimeAsync(1);
  expect(removed).toEqual([2, 3, 4]);
  release();
  await vi.advanceTimersByTimeAsync(0);
  expect(removed).toEqual([2, 3, 4, 1]);
});

test('a round whose loss privacy withholds is taken up again after a restart during its validation', async () => {
  const { path, meta, model } = await open();
  const place = { runId: 'run', round: 1, meta };
  const trained = {
    weights: model.initialWeights(new Random(1)),
    extra: NO_EXTRA_DATA,
    loss: NaN,
    measures: {},
    savedState: new Map([['ada', true]]),
    own: new Map([['ada', { epsilon: 0.5 }]]),
  };
  await holdRound(path, place, trained);
  expect(await heldRound(path, place)).toEqual(trained);
});
