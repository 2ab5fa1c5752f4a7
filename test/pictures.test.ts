import sharp from 'sharp';
import { existsSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Random } from 'entente/core';
import { TrainedModel, TrainingLoop } from 'entente/trainers';
import { fromFile } from 'geotiff';
import { describe, expect, it } from 'vitest';
import { parse } from 'yaml';
import { SILENT } from '#core';
import { createRegistry } from '#trainers';
import { idx } from '../packages/data/src/testing/open.js';
import { planes, writePicture, writeScene } from '../packages/data/src/testing/pictures.js';
import { starterForPictures } from '../packages/trainers/src/starter/pictures.js';
import { entente, succeed } from './support/command.js';
import { amend, reportOf } from './support/dashboard.js';
import { federation, historyOf } from './support/federation.js';
import { scratch } from './support/scratch.js';
import { gate, probe } from './support/trainers.js';

const json = (...path) => JSON.parse(readFileSync(join(...path), 'utf8'));

/** Runs a job with these parties' data, in this process. */
async function train(job, data, { server: serverOptions, party: partyOptions, folder } = {}) {
  const { serve, party, out } = federation(folder);
  const server = await serve({ ...job, parties: Object.keys(data) }, serverOptions);
  const parties = Object.entries(data).map(([name, path]) => party(name, { data: path, ...partyOptions }));
  const [{ checkpoint }] = await Promise.all([server, ...parties].map(({ finished }) => finished));
  return { out, weights: checkpoint.weights, history: historyOf(out) };
}

async function withModel(path, use) {
  const model = await TrainedModel.load(path);
  return use(model).finally(() => model.close());
}

describe('pictures', () => {
  /** Dark and light pictures of 6 by 6, as a folder of classes and as IDX files in the same order. */
  async function pictures(seed) {
    const [folder, random] = [scratch(), new Random(seed)];
    const labels = Array.from({ length: 10 }, (_, row) => Number(row >= 5));
    const rows = labels.map((label) => planes([6, 6], () => 110 * label + random.below(140)));
    for (const [i, row] of rows.entries())
      await writePicture(join(folder, `png/${labels[i]}/${i}.png`), [6, 6], (y, x) => row[6 * y + x]);
    writeFileSync(join(folder, 'images-idx3-ubyte'), idx([10, 6, 6], rows.flat()));
    writeFileSync(join(folder, 'labels-idx1-ubyte'), idx([10], labels));
    return { png: join(folder, 'png'), idx: join(folder, 'images-idx3-ubyte') };
  }
  const JOB = {
    rounds: 3,
    nn_define: [{ layer: 'Flatten' }, { layer: 'Linear', out_features: 2 }],
    trainer: { batch_size: 4 },
  };

  it('train to the same bits as their arrays, cached or not', async () => {
    const [a, b] = [await pictures(1), await pictures(2)];
    const arrays = await train({ ...JOB, dataset: { name: 'array', classes: [0, 1] } }, { a: a.idx, b: b.idx });
    const job = { ...JOB, dataset: { name: 'image', classes: [0, 1] } };
    const folders = await train(job, { a: a.png, b: b.png }, { party: { format: { cache: '0' } } });
    expect(folders.weights).toEqual(arrays.weights);
    expect(existsSync(join(folders.out, 'samples.json'))).toBe(false);
  });

  it('are in no file of the run unless their owner shows them, and go when a run resumes without that', async () => {
    const [a, b, folder] = [await pictures(1), await pictures(2), scratch()];
    const holders = async (rounds, showSamples) => {
      const server = { validate: a.png, showSamples };
      const { out } = await train(
        { ...JOB, rounds, dataset: { name: 'image', classes: [0, 1] } },
        { a: a.png, b: b.png },
        { server, folder },
      );
      const files = readdirSync(out, { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile());
      const holds = ({ parentPath, name }) =>
        /base64,iVBOR|\d\.png/.test(readFileSync(join(parentPath, name), 'latin1'));
      return files
        .filter(holds)
        .map(({ name }) => name)
        .sort();
    };
    expect(await holders(1)).toEqual([]);
    expect(await holders(2, true)).toEqual(['report.html', 'samples.json']);
    // As release 0.1.0 wrote it, unasked.
    amend(join(folder, 'run'), 'samples.json', { chosen: undefined });
    await succeed('dashboard', join(folder, 'run'), '--report');
    expect(reportOf(join(folder, 'run'))).toMatchObject({ samples: null, problems: [] });
    expect(await holders(3)).toEqual([]);
  });

  it("train from init's job, resume to the same bits under augmentation, and show the server's samples", async () => {
    const [a, b, held] = [await pictures(1), await pictures(2), await pictures(3)];
    const starter = parse((await starterForPictures(a.png, { registry: createRegistry(), log: SILENT })).text);
    const job = {
      ...starter,
      rounds: 4,
      dataset: {
        ...starter.dataset,
        scale: 'standard',
        augment: { flip: 'both', turn: true, crop: 1, brightness: 0.1 },
      },
    };
    const data = { a: a.png, b: b.png };
    const whole = await train(job, data, { server: { validate: held.png, showSamples: true } });
    expect(whole.history.at(-1).validation.accuracy).toBe(1);
    const folder = scratch();
    await train({ ...job, rounds: 2 }, data, { folder });
    expect((await train(job, data, { folder, party: { format: { cache: '0' } } })).weights).toEqual(whole.weights);

    const { round, samples } = json(whole.out, 'samples.json');
    expect([round, samples.map(({ prediction }) => prediction).join('')]).toEqual([4, '0000011111']);
    const shown = await sharp(Buffer.from(samples[9].input.split(',')[1], 'base64'))
      .extractChannel(0)
      .raw()
      .toBuffer();
    expect(shown).toEqual(await sharp(join(held.png, '1/9.png')).extractChannel(0).raw().toBuffer());
    expect(
      json(whole.out, json(whole.out, 'train_result.json').models.best.inference_config).preprocessing,
    ).toMatchObject({ mode: 'grey' });

    const predicted = [];
    await withModel(whole.out, async (model) => {
      for await (const { id, label, result } of model.predict(join(held.png, '1'))) predicted.push([id, label, result]);
    });
    expect(predicted).toEqual([5, 6, 7, 8, 9].map((i) => [`${i}.png`, undefined, '1']));
    const labelsIn = (path) =>
      withModel(whole.out, async (model) => {
        const labels = new Set();
        for await (const { label } of model.predict(path)) labels.add(label);
        return [...labels];
      });
    expect([await labelsIn(held.png), await labelsIn(join(held.png, '..'))]).toEqual([['0', '1'], [undefined]]);
  });

  it('resume to the same bits under augmentation, if all are stopped in the middle of a round', async () => {
    const data = { a: (await pictures(1)).png, b: (await pictures(2)).png };
    const job = {
      ...JOB,
      rounds: 2,
      trainer: { name: 'probe', batch_size: 4, local_epochs: 2 },
      dataset: { name: 'image', classes: [0, 1], augment: { flip: 'both', turn: true, crop: 1, brightness: 0.1 } },
    };
    const plain = { server: { plugins: [probe()] }, party: { plugins: [probe()] } };
    const whole = await train(job, data, plain);

    const [{ serve, party, folder, out }, midway] = [federation(), gate()];
    const server = await serve({ ...job, parties: ['a', 'b'] }, plain.server);
    const interrupted = probe(undefined, {
      create(setup) {
        const loop = new TrainingLoop(setup);
        const stop = (done) => done === 3 && midway.open(running.map((process) => process.stop()));
        return { train: (round) => loop.train(round.round === 2 ? { ...round, progress: stop } : round) };
      },
    });
    const running = [
      server,
      party('a', { data: data.a, plugins: [interrupted] }),
      party('b', { data: data.b, ...plain.party }),
    ];
    await Promise.all(await midway.opened);
    expect(historyOf(out)).toHaveLength(1);
    expect((await train(job, data, { ...plain, folder })).weights).toEqual(whole.weights);
  });

  it('get a job from init that follows --task', async () => {
    const { png } = await pictures(1);
    const starter = (options) => starterForPictures(png, { registry: createRegistry(), log: SILENT, ...options });
    expect(parse((await starter({ task: 'multi' })).text).task).toBe('multi');
    await expect(starter({ task: 'binary', classes: ['0', '1', '2'] })).rejects.toThrow('there are 3 classes');
  });

  it('get a job from init for a table that lists them, unless they are not there', async () => {
    const { png } = await pictures(1);
    const text = `Image,Age,Kind\n${[1, 2, 7].map((i) => `${i},${i + 0.5},${i % 2}\n`).join('')}`;
    const [beside, apart] = [png, scratch()].map((folder) => join(folder, 'labels.csv'));
    for (const table of [beside, apart]) writeFileSync(table, text);
    const starter = (table, options) =>
      starterForPictures(table, { registry: createRegistry(), log: SILENT, ...options });
    expect(await starter(apart, { label: 'age' })).toBeUndefined();
    const kinds = parse((await starter(apart, { label: 'kind', format: { folder: png } })).text);
    expect([kinds.dataset.name, kinds.loss.loss_fn]).toEqual(['image', 'CrossEntropyLoss']);
    const ages = parse((await starter(beside, { label: 'age' })).text);
    const { history } = await train({ ...ages, rounds: 2 }, { a: beside, b: beside }, { server: { validate: beside } });
    expect(history[1].validation.rmse).toBeLessThan(history[0].validation.rmse);
  });

  it('train under differential privacy, with augmentation', async () => {
    const privacy = { noise_multiplier: 0.01, delta: 1e-5, max_grad_norm: 5 };
    const job = { ...JOB, rounds: 20, privacy, dataset: { name: 'image', classes: [0, 1], augment: { flip: 'both' } } };
    const { history } = await train(
      job,
      { a: (await pictures(1)).png, b: (await pictures(2)).png },
      { server: { validate: (await pictures(3)).png } },
    );
    expect(history.at(-1).validation.loss).toBeLessThan(history[0].validation.loss);
  });
});

describe('scenes', () => {
  const SIZE = [27, 21];
  const isGap = (y, x) => y + x < 9;
  const labelAt = (y, x, seed) => (isGap(y, x) || y === 20 ? NaN : (x * x + 3 * y + seed) % 7 < 3 ? 5 : 2);

  /** Band 1 gives the label away. Its pixels without data have labels, and one line with data has none. */
  async function scene(seed) {
    const [folder, random] = [scratch(), new Random(seed)];
    await writeScene(join(folder, 'scene_labels.tif'), SIZE, (y, x) => (isGap(y, x) ? 77 : labelAt(y, x, seed)));
    const value = (y, x, band) =>
      isGap(y, x) ? NaN : 9000 + random.normal() + (band === 0 ? labelAt(y, x, seed) || 0 : 0);
    return writeScene(join(folder, 'scene.tif'), [...SIZE, 2], value);
  }
  const JOB = {
    rounds: 4,
    dataset: { name: 'raster', chunk: 8, overlap: 2, augment: { flip: 'both', turn: true, crop: 4 } },
    nn_define: [{ layer: 'Conv2d', out_channels: 2, kernel_size: 1 }],
    loss: { loss_fn: 'CrossEntropyLoss', weight: [1, 1.5] },
    optimizer: { optimizer: 'Adam', lr: 0.1 },
    trainer: { batch_size: 1 },
  };
  const valuesOf = async (path) => {
    const tiff = await fromFile(path);
    return (await (await tiff.getImage()).readRasters().finally(() => tiff.close())).flatMap((band) => [...band]);
  };

  it('are segmented, resumed to the same bits, and measured as their predicted GeoTIFF is', async () => {
    const [data, held] = [{ a: await scene(1), b: await scene(2) }, await scene(3)];
    const whole = await train(JOB, data, { server: { validate: held, showSamples: true } });
    const folder = scratch();
    await train({ ...JOB, rounds: 1 }, data, { folder });
    expect((await train(JOB, data, { folder, party: { format: { cache: '0' } } })).weights).toEqual(whole.weights);

    const out = join(scratch(), 'labels.tif');
    await succeed('predict', whole.out, '--data', held, '--out', out);
    const [predicted, truth] = [await valuesOf(out), planes(SIZE, (y, x) => labelAt(y, x, 3))];
    expect(predicted.map((label) => label === 255)).toEqual(planes(SIZE, isGap));
    const count = (holds) =>
      truth.filter((label, i) => !Number.isNaN(label) && holds(label === 5, predicted[i] === 5)).length;
    const { best } = json(whole.out, 'train_result.json').models;
    const { iou, accuracy } = whole.history[best.round - 1].validation;
    expect(iou).toBeCloseTo(count((a, b) => a && b) / count((a, b) => a || b), 9);
    expect(accuracy).toBeCloseTo(count((a, b) => a === b) / count(() => true), 9);
    expect(iou).toBeGreaterThan(0.75);
    const { legend, samples } = json(whole.out, 'samples.json');
    expect([legend.map(({ name }) => name), samples.length, samples[0].kind]).toEqual([['2', '5'], 6, 'map']);

    const again = await entente('predict', whole.out, '--data', held, '--out', held, '--force');
    expect([again.code, again.stderr]).toEqual([2, expect.stringMatching(/is an input of this command/)]);
  });

  it('are restored by an autoencoder whose measures leave out the gaps, and validated on a region', async () => {
    const job = {
      ...JOB,
      loss: { loss_fn: 'MSELoss' },
      dataset: { ...JOB.dataset, target: 'input' },
      validation: { share: 0.3 },
    };
    const data = { a: await scene(1), b: await scene(2) };
    // The region has only a few chunks.
    const { out, history } = await train(job, data, { party: { policy: { smallest_cell: 1 } } });
    expect(history.at(-1).validation.loss).toBeLessThan(0.05);
    const restored = join(scratch(), 'restored.tif');
    await withModel(out, async (model) => {
      await model.predictScenes(data.a, restored);
      const [input, output] = [await valuesOf(data.a), await valuesOf(restored)];
      expect(output.map(Number.isNaN)).toEqual(input.map(Number.isNaN));
      const deviationAt = (i) => model.checkpoint.meta.schema.columns[Math.floor((2 * i) / input.length)].deviation;
      const errors = input.map((value, i) => (output[i] - value) / deviationAt(i)).filter(Number.isFinite);
      const { loss, mae } = await model.evaluate(data.a);
      expect(loss).toBeCloseTo(errors.reduce((sum, error) => sum + error ** 2, 0) / errors.length, 3);
      expect(mae).toBeCloseTo(errors.reduce((sum, error) => sum + Math.abs(error), 0) / errors.length, 3);
    });
  });

  it('are refused before training if the net does not fit, or if privacy meets overlapping chunks', async () => {
    const data = { a: await scene(1), b: await scene(2) };
    const shrinking = [{ layer: 'Conv2d', out_channels: 2, kernel_size: 3 }];
    await expect(train({ ...JOB, nn_define: shrinking }, data)).rejects.toThrow(/gives \[2, 6, 6\].*\[2, 8, 8\]/);
    const privacy = { noise_multiplier: 1, delta: 1e-5, max_grad_norm: 1, public_scaling: true };
    const job = {
      ...JOB,
      rounds: 1,
      privacy,
      loss: { loss_fn: 'CrossEntropyLoss', reduction: 'sum' },
      dataset: { name: 'raster', chunk: 8, classes: [2, 5] },
    };
    await expect(train({ ...job, dataset: { ...job.dataset, overlap: 1 } }, data)).rejects.toThrow(/overlap/);
    expect((await train(job, data)).history).toHaveLength(1);
  });

  it('get a job from init that check accepts', async () => {
    const [path, job] = [await scene(1), join(scratch(), 'job.yaml')];
    await succeed('init', path, '--out', job);
    const { stdout } = await succeed('check', job, '--data', path);
    expect(stdout).toMatch(/21 by 27 pixels and 2 bands of float32. It is in EPSG:31985[^]*Class +Pixels/);
  });
});
