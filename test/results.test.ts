import { copyFileSync, existsSync, readdirSync, readFileSync, renameSync, rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { openModel } from 'entente/core';
import { readStatus } from 'entente/server';
import { defineLayer, TrainedModel, z } from 'entente/trainers';
import { expectClose } from './support/close.js';
import { entente, succeed } from './support/command.js';
import {
  federation,
  historyOf,
  ISLAND_FLAGS,
  ISLANDS,
  manifestOf,
  PENGUIN_JOB,
  penguins,
  recorder,
  weightsOf,
  writeJob,
} from './support/federation.js';
import { checkedManifest, modelFiles } from './support/manifest.js';
import { pointFederation } from './support/points.js';
import { hang, probe, PROBE } from './support/trainers.js';

const VALIDATE = { validate: penguins('test') };

/** Each row's probabilities, from the manifest's files and plain onnxruntime alone. */
async function serve(out, key, path) {
  const { models, label_dict: labelDict } = manifestOf(out);
  const json = (name) => JSON.parse(readFileSync(join(out, name), 'utf8'));
  const { inputs, outputs, preprocessing } = json(models[key].inference_config);
  const [header, ...rows] = readFileSync(path, 'utf8')
    .trim()
    .toLowerCase()
    .split('\n')
    .map((line) => line.split(','));
  const feeds = {};
  for (const { name, input, kind } of preprocessing.columns) {
    const cells = rows.map((row) => row[header.indexOf(name.toLowerCase())]);
    const numbers = Float64Array.from(cells, (cell) =>
      preprocessing.missing_texts.includes(cell) ? NaN : Number(cell),
    );
    feeds[input] = kind === 'number' ? new ort.Tensor(numbers) : new ort.Tensor('string', cells);
  }
  expect(Object.keys(feeds)).toEqual(inputs.map(({ name }) => name));
  const session = await ort.InferenceSession.create(join(out, models[key].onnx));
  const results = await session.run(feeds);
  const gaps = Object.values(feeds).some(({ data }) => data.some(Number.isNaN));
  return { scores: results[outputs[0].name].data, classes: Object.values(json(labelDict)), gaps };
}

async function expectServedAsPredicted(out, key, options = {}) {
  const { scores, classes, gaps } = await serve(out, key, penguins('biscoe'));
  const model = await TrainedModel.load(out, { ...options, log: recorder() });
  const predicted = [];
  for await (const { detail } of model.predict(penguins('biscoe')))
    predicted.push(...classes.map((name) => detail[name]));
  await model.close();
  expect(gaps).toBe(true);
  expectClose(scores, predicted, 1e-5);
}

describe('the manifest', () => {
  test('names everything that serving needs, in a folder that can be moved and then resumed', async () => {
    const site = federation();
    const job = { model_name: 'Penguins', rounds: 7, keep_last: 2, best_by: 'accuracy', ema: { decay: 0.5 } };
    await site.run({ ...job, optimizer: { optimizer: 'Adam', lr: 0.1 } }, VALIDATE);
    const moved = join(site.folder, 'moved');
    renameSync(site.out, moved);

    const manifest = checkedManifest(moved);
    const accuracies = historyOf(moved).map(({ validation }) => validation.accuracy);
    const top = Math.max(...accuracies);
    expect(manifest).toMatchObject({
      model_name: 'Penguins',
      status: 'completed',
      best_by: { measure: 'accuracy', direction: 'higher', source: 'server' },
      models: {
        best: { round: accuracies.indexOf(top) + 1, score: top },
        last_1: { round: 7, score: accuracies[6] },
        last_2: { round: 6, score: accuracies[5] },
        ema: { round: 7, score: historyOf(moved)[6].ema_validation.accuracy },
      },
    });
    expect(manifest.models.best.round).toBeLessThan(6);
    expect(readdirSync(join(moved, 'checkpoints')).map((name) => `checkpoints/${name}`)).toEqual(
      modelFiles(manifest).filter((path) => path.startsWith('checkpoints')),
    );
    await expectServedAsPredicted(moved, 'last_1', { last: true });
    await expectServedAsPredicted(moved, 'best');
    await expectServedAsPredicted(moved, 'ema', { ema: true });

    const renamed = { model_name: 'Penguins II', description: '<b>More</b>\nrounds', rounds: 8 };
    await site.run({ ...job, ...renamed, optimizer: { optimizer: 'Adam', lr: 0.1 } }, { ...VALIDATE, out: moved });
    expect(checkedManifest(moved)).toMatchObject({
      model_name: renamed.model_name,
      description: renamed.description,
      start_time: manifest.start_time,
      models: { last_2: manifest.models.last_1 },
    });
  });

  test('of a completed run stands whatever a later server meets, and its lost exports come back', async () => {
    const site = federation();
    await site.run({ rounds: 2 });
    const completed = manifestOf(site.out);
    expect(completed).toMatchObject({ model_name: 'run', best_by: { measure: 'loss', source: 'training' } });
    rmSync(join(site.out, 'exports'), { recursive: true });
    const taken = await federation().serve();
    await expect(site.serve({ rounds: 2 }, { listen: taken.address })).rejects.toMatchObject({ code: 'address' });
    expect(checkedManifest(site.out)).toEqual(completed);
  });
});

describe('an export', () => {
  test("holds a plugin's layer", async () => {
    const cube = defineLayer({
      name: 'Cube',
      version: '1',
      settings: z.strictObject({}),
      forward: (x) => x.mul(x).mul(x),
    });
    const site = federation();
    await site.run({ rounds: 1, nn_define: PENGUIN_JOB.nn_define.with(1, { layer: 'Cube' }) }, { plugins: [cube] });
    await expectServedAsPredicted(site.out, 'best', { plugins: [cube] });
  });

  const predicting = probe(undefined, { predict: () => Promise.reject(new Error('No test scores rows.')) });
  const atPartiesOnly = { trainer: { ...PROBE.trainer, version: '1' } };
  test.each([
    [
      'personal layers',
      { nn_define: PENGUIN_JOB.nn_define.with(2, { layer: 'Linear', out_features: 3, personal: true }) },
      [],
      [],
      /never has the personal layers/,
    ],
    ["a trainer's own predict", PROBE, [predicting], [predicting], /"probe" scores rows in its own way/],
    ['a predict that only the parties have', atPartiesOnly, [], [predicting], /"probe" scores rows in its own way/],
  ])('is unavailable with %s, and says why', async (_, job, plugins, atParties, reason) => {
    const site = federation();
    await site.run({ ...job, rounds: 1 }, { plugins }, () => ({ plugins: atParties }));
    const { models, done_flag: done } = manifestOf(site.out);
    const entry = {
      export: 'unavailable',
      export_reason: expect.stringMatching(reason),
      onnx: null,
      inference_config: null,
    };
    expect([done, models.best, models.last_1]).toMatchObject([true, entry, entry]);
  });

  test('needs no plugin at the server for a trainer that scores as usual', async () => {
    const site = federation();
    await site.run({ ...atPartiesOnly, rounds: 1 }, {}, () => ({ plugins: [probe()] }));
    expect(checkedManifest(site.out).models.last_1.export).toBe('ready');
  });
});

describe('best_by', () => {
  test('counts the last round, and gives no score to a round without validation', async () => {
    const site = federation();
    await site.run({ rounds: 5, validation: { every: 2 } }, {}, () => VALIDATE);
    const { models, best_by: bestBy } = checkedManifest(site.out);
    expect([bestBy.source, models.best.round]).toEqual(['parties', 5]);
    const scores = [5, 4, 3, 2, 1].map((age) => models[`last_${age}`].score);
    expect(scores).toEqual(historyOf(site.out).map(({ validation }) => validation?.loss ?? null));
    expect(scores.map((score) => score !== null)).toEqual([false, true, false, true, true]);
  });

  test("never compares scores on different rows: the server's validation data cannot change in mid-run", async () => {
    const site = federation();
    await site.run({ rounds: 1, secure_aggregation: false }, VALIDATE);
    const before = manifestOf(site.out);
    const resume = (options) => site.serve({ rounds: 2, secure_aggregation: false }, options);
    await expect(resume({})).rejects.toThrow(/--validate was given and now is not/);
    await expect(resume({ validate: penguins('dream') })).rejects.toThrow(/--validate now has other rows/);
    expect(manifestOf(site.out)).toEqual(before);
    const copy = join(site.folder, 'copy.csv');
    copyFileSync(VALIDATE.validate, copy);
    await (await resume({ validate: copy })).log.says(/Resuming after round 1/);
  });

  test.each([
    [{ best_by: 'acuracy' }, /best_by: .*"acuracy".*"accuracy"/],
    [{ best_by: 'rmse' }, /best_by: .*"rmse"/],
    [{ rounds: 0, initial_weights: 'model', ema: { decay: 0.5 } }, /ema: .* 0 rounds/],
    [{ ema: { decay: 1 } }, /ema\.decay/],
  ])('refuses %j before it listens', async (job, message) => {
    const site = federation();
    await expect(site.serve(job)).rejects.toThrow(message);
    expect(existsSync(site.out)).toBe(false);
  });

  test.each([
    ['of another task', 'auc', ISLANDS, /best_by: .*"auc"/],
    ['that nobody validates', 'accuracy', [], /best_by: "accuracy" needs validation, but nobody has/],
    ['that only one party could give', 'accuracy', ['dream'], /only dream has validation data/],
  ])('refuses a measure %s before any training', async (_, measure, validators, message) => {
    const site = federation();
    const running = site.run({ best_by: measure }, {}, (name) => (validators.includes(name) ? VALIDATE : {}));
    await expect(running).rejects.toMatchObject({ code: 'job', message: expect.stringMatching(message) });
    expect(checkedManifest(site.out)).toMatchObject({ status: 'failed', models: {} });
    await expect(openModel(site.out)).rejects.toThrow(/failed \(.*best_by.*No round has finished/);
  });
});

describe('the moving average', () => {
  test('is the mean of the rounds, each counting less with age', async () => {
    const site = await pointFederation({ a: { x: 1, y: 2, rows: 1 }, b: { x: 1, y: 2, rows: 1 } });
    await site.run({ rounds: 3, ema: { decay: 0.5 } });
    // Each round moves w a tenth of the way to 2.
    const [first, second, third] = [0.2, 0.38, 0.542];
    const average = async (path) => (await weightsOf(path, { ema: true })).get('0.weight').data;
    expectClose(await average(site.out), [(first / 4 + second / 2 + third) / 1.75]);
    const { models } = manifestOf(site.out);
    expectClose(await average(join(site.out, models.last_3.ema)), [first]);
    expect(models.ema.score).toBeNull();
    await expect(average(site.stateOf('a'))).rejects.toThrow(/holds no moving average/);
  });

  test('that is damaged has its round run again', async () => {
    const site = federation();
    const job = { rounds: 3, ema: { decay: 0.9 } };
    await site.run(job);
    const before = await weightsOf(site.out, { ema: true });
    truncateSync(join(site.out, manifestOf(site.out).models.ema.checkpoint), 600);
    const { server } = await site.run(job);
    expect(server.log.text()).toMatch(/damaged or missing moving average[^]*Resuming after round 2/);
    expect(await weightsOf(site.out, { ema: true })).toEqual(before);
    checkedManifest(site.out);
  });

  test('is refused beside personal layers', async () => {
    const net = PENGUIN_JOB.nn_define.with(2, { layer: 'Linear', out_features: 3, personal: true });
    await expect(federation().run({ nn_define: net, ema: { decay: 0.9 } })).rejects.toThrow(/ema: .*personal layers/);
  });
});

describe('a run that does not complete', () => {
  test('is told to the parties and to whoever opens the folder, while it runs and once it has stopped', async () => {
    const site = federation();
    const plugins = [probe((train, round) => (round.round === 3 ? hang(round) : train()))];
    const server = await site.serve(PROBE, { plugins });
    const parties = ISLANDS.map((name) => site.party(name, { plugins }));
    await server.log.says(/^Round 2\//);
    expect((await openModel(site.out)).warning).toMatch(
      /is still under way\. This is its last good model, of round 2\./,
    );
    await server.stop();

    const kept = /last good model, of round 2/;
    for (const { failure } of parties) expect((await failure).message).toMatch(kept);
    expect(readFileSync(join(site.out, 'train.log'), 'utf8')).toMatch(kept);
    expect(checkedManifest(site.out)).toMatchObject({
      status: 'stopped',
      reason: expect.stringMatching(/told to stop/),
    });
    expect(await readStatus(site.out)).toMatchObject({ status: 'stopped', last_model: { round: 2 } });
    const log = recorder();
    await (await TrainedModel.load(site.out, { plugins, log })).close();
    expect(log.entries).toMatchObject([
      { level: 'warn', message: expect.stringMatching(/stopped \(The server was told/) },
    ]);
  });

  test('is not left as running by a server that fails before it listens', async () => {
    const site = federation();
    const job = { loss: { loss_fn: 'MSELoss' }, task: 'regression', dataset: { label: 'id', classes: ['a', 'b'] } };
    await expect(site.serve(job)).rejects.toThrow(/a regression has no classes/);
    expect(checkedManifest(site.out)).toMatchObject({ status: 'failed', reason: expect.stringMatching(/no classes/) });
  });

  test('is reported by every command, and its model exported', async () => {
    const site = federation();
    const job = writeJob(site.folder, {
      rounds: 50,
      loss: { loss_fn: 'MSELoss' },
      task: 'regression',
      nn_define: [{ layer: 'Linear', out_features: 1 }],
      optimizer: { optimizer: 'SGD', lr: 50 },
      trainer: { batch_size: -1 },
      dataset: { label: 'id' },
      secure_aggregation: false,
    });
    const { code, stdout, stderr } = await entente('simulate', job, ...ISLAND_FLAGS.slice(0, 2), '--out', site.out);
    const { status, models } = checkedManifest(site.out);
    const { round } = models.last_1;
    expect([code, status, round]).toEqual([1, 'failed', historyOf(site.out).length]);
    expect(stdout).toContain(
      `The run failed after ${round} of 50 rounds. Its last good model is that of round ${round}`,
    );
    expect(stderr).toMatch(/error: .*\n$/);

    const [onnx, config] = [join(site.folder, 'model.onnx'), join(site.folder, 'model.json')];
    const [exported, inspected, told] = await Promise.all([
      succeed('export', site.out, '--format', 'onnx', '--out', onnx, '--inference-config', config),
      succeed('inspect', site.out, '--best'),
      succeed('status', site.out),
    ]);
    expect(exported.stderr).toMatch(
      new RegExp(`warning: The run in .* failed \\(.*last good model, of round ${round}`),
    );
    expect(inspected.stderr).toMatch(/warning: The run in .* failed \(.*best model so far, of round 1\./);
    expect(told.stdout).toMatch(new RegExp(`Status +failed[^]*Last model +round ${round}, kept`));
    expect(readFileSync(onnx)).toEqual(readFileSync(join(site.out, models.last_1.onnx)));
    expect(readFileSync(config)).toEqual(readFileSync(join(site.out, models.last_1.inference_config)));
  });
});
