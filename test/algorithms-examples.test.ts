import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { floatsOf, Random, readJob } from 'entente/core';
import { TrainedModel } from 'entente/trainers';
import { Model } from '#trainers';
import { createRegistry } from '#trainers';
import * as fednova from '../examples/algorithms/fednova.js';
import * as ifca from '../examples/algorithms/ifca.js';
import { ROOT } from './support/command.js';
import { federation, historyOf, recorder } from './support/federation.js';
import { runExample } from './support/manual.js';
import { pointFederation, runAll } from './support/points.js';

const example = (path) => join(ROOT, 'examples', path);
const jobOf = async (path, parties) => ({ ...(await readJob(example(path), recorder())), parties });

test.each(['algorithms/fednova.js', 'algorithms/ifca.js', 'poisoning/poisoner.js'])(
  '%s imports only entry points',
  (path) => {
    const imported = readFileSync(example(path), 'utf8').match(/(?<= from ').*(?=';)/g);
    expect(imported.filter((name) => !/^entente\/(core|server|trainers)$/.test(name))).toEqual([]);
  },
);

describe('FedNova', () => {
  const plugins = Object.values(fednova);
  const JOB = { trainer: { name: 'fednova', batch_size: 1 }, strategy: { name: 'fednova' } };

  test('takes the mean number of steps along the mean step, under secure aggregation', async () => {
    const site = await pointFederation({ a: { x: 1, y: 10, rows: 2 }, b: { x: 1, y: -10, rows: 3 } });
    const { w, last } = await site.run({ ...JOB, rounds: 1 }, { plugins });
    // a goes to 1 and 1.9; b to -1, -1.9 and -2.71. Their shares are 0.4 and 0.6.
    expect(last.measures.effective_steps).toBeCloseTo(2.6, 9);
    expect(w).toBeCloseTo(2.6 * ((0.4 * 1.9) / 2 - (0.6 * 2.71) / 3), 6);
  });

  test('is not pulled toward the party that takes more steps, as fedavg is', async () => {
    const points = { a: { x: 1, y: 1, rows: 4 }, b: { x: 1, y: -1, rows: 4 } };
    const job = {
      rounds: 15,
      optimizer: { optimizer: 'SGD', lr: 0.005 },
      party_settings: { a: { trainer: { local_epochs: 5 } } },
      secure_aggregation: false,
    };
    const nova = await (await pointFederation(points)).run({ ...job, ...JOB }, { plugins });
    const plain = await (await pointFederation(points)).run({ ...job, trainer: { batch_size: 1 } });
    expect(Math.abs(nova.w)).toBeLessThan(0.05);
    expect(plain.w).toBeGreaterThan(0.5);
  });
});

describe('IFCA', () => {
  const plugins = Object.values(ifca);

  test('each party trains the model that fits it, and each model is the mean of its trainers', async () => {
    const site = await pointFederation({
      a: { x: 1, y: 10, rows: 2 },
      b: { x: 1, y: 20, rows: 6 },
      c: { x: 1, y: -10, rows: 2 },
    });
    const job = { rounds: 1, trainer: { name: 'ifca' }, strategy: { name: 'ifca' }, secure_aggregation: false };
    const { checkpoint, w } = await site.run(job, { plugins });
    const second = new Model(checkpoint.meta, createRegistry()).initialWeights(new Random(100, 'cluster', 1));
    const starts = [0, floatsOf(second, '0.weight')[0]];
    const [high, low] = starts[1] > 0 ? [1, 0] : [0, 1];
    // One step goes a tenth of the way to y, and the mean y of a and b is 17.5.
    const after = (k) => floatsOf(checkpoint.extra.tensors, `${k}/0.weight`)[0];
    expect(after(high)).toBeCloseTo(0.9 * starts[high] + 1.75, 6);
    expect(after(low)).toBeCloseTo(0.9 * starts[low] - 1, 6);
    expect(w).toBe(after(high));
  });

  test('its job finds the two kinds of clinic, which one model cannot serve', async () => {
    const job = await jobOf('algorithms/ifca.yaml', ['a', 'b', 'c', 'd']);
    const fileOf = (name) => example(`algorithms/doses/${name}.csv`);
    const { out } = await runExample('algorithms/ifca.yaml');
    const last = historyOf(out).at(-1);
    expect(last.measures).toEqual({ cluster_0: 2, cluster_1: 2 });
    for (const [party, like] of ['ab', 'cd']) {
      const model = await TrainedModel.load(join(out, 'parties', party), { plugins });
      expect((await model.evaluate(fileOf(like))).rmse).toBeLessThan(0.2);
      await model.close();
    }
    const one = await runAll(federation(), { ...job, trainer: { batch_size: 5 }, strategy: {} }, fileOf);
    expect(one.last.train_loss).toBeGreaterThan(20 * last.train_loss);
  });
});
