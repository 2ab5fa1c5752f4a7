import { readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import ort from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { historyOf, manifestOf } from './support/federation.js';
import { checkedManifest } from './support/manifest.js';
import { hospitals, PATIENT_JOB, useModel } from './support/patients.js';

const RARE = { rows: 1000, cases: 30 };
const TEST = { rows: 2000, cases: 60 };
const TWO_OUTPUTS = { nn_define: [{ layer: 'Linear', out_features: 2 }], loss: { loss_fn: 'CrossEntropyLoss' } };
const dataset = (keys) => ({ dataset: { ...PATIENT_JOB.dataset, ...keys } });

describe('at a prevalence of 3%', () => {
  test.each([
    ['without validation', {}, false],
    ['with a share', { validation: { share: 0.2 } }, false],
    ["with the server's file", {}, true],
    ['with two outputs', { ...TWO_OUTPUTS, validation: { share: 0.2 } }, false],
    ['with a weighted loss', { loss: { loss_fn: 'BCEWithLogitsLoss', pos_weight: 0.03 } }, false],
    ['by a barely trained net without validation', { rounds: 4, optimizer: { optimizer: 'Adam', lr: 0.02 } }, false],
    ['by a net that has barely trained', { rounds: 1, optimizer: { optimizer: 'Adam', lr: 0.04 } }, true],
  ])('most cancers are found %s, and few of the healthy are called ill', async (_, changes, validates) => {
    const site = hospitals({ a: RARE, b: RARE });
    const validate = validates ? site.file('validation', RARE) : undefined;
    const { chosen, log } = await site.run(changes, { validate });
    const data = site.file('test', TEST);
    const { measures, predictions, checkpoint } = await useModel(site.out, data);
    const share = (label) => {
      const rows = predictions.filter((row) => row.label === label);
      return rows.filter(({ result }) => result === 'cancer').length / rows.length;
    };
    expect(share('cancer')).toBeGreaterThan(0.6);
    expect(share('healthy')).toBeLessThan(0.45);
    expect(measures.recall).toBe(share('cancer'));
    expect(measures.auc).toBeGreaterThan(0.8);
    const isOdd = ({ result, score, detail }) =>
      score !== detail.cancer || (result === 'cancer') !== score > checkpoint.threshold;
    expect(predictions.filter(isOdd)).toEqual([]);

    const { threshold } = checkpoint;
    expect(checkpoint.meta.schema).toMatchObject({ classes: ['cancer', 'healthy'], positive: 0, prevalence: 0.03 });
    expect(log.text()).toContain('The positive class is "cancer", the rarer of the two. It is about 3% of the labels.');
    expect(chosen).toMatchObject({ positive_class: 'cancer', threshold });
    const manifest = manifestOf(site.out);
    expect([manifest.positive_class, manifest.models[manifest.default_model].threshold]).toEqual(['cancer', threshold]);
    expect((await useModel(site.stateOf('b'), data)).measures).toEqual(measures);
    if (validate) expect((await useModel(site.out, validate)).measures).toEqual(chosen.validation);
  });

  test("the parties' measures and charts are of the cancers, at the model's threshold", async () => {
    const site = hospitals({ a: RARE, b: RARE });
    const server = await site.serve({});
    const files = ['a', 'b'].map((name) => site.file(`${name} validation`, RARE));
    const parties = ['a', 'b'].map((name, i) => site.join(name, { validate: files[i] }));
    const [{ chosen }] = await Promise.all([server.finished, ...parties.map(({ finished }) => finished)]);
    const [a, b] = await Promise.all(files.map(async (file) => (await useModel(site.out, file)).measures));
    // One group at each party can lie across the threshold.
    expect(Math.abs(chosen.validation.accuracy - (a.accuracy + b.accuracy) / 2)).toBeLessThanOrEqual(0.01);
    expect(Math.abs(chosen.validation.recall - (a.recall + b.recall) / 2)).toBeLessThan(0.05);
    const { confusion, roc } = JSON.parse(readFileSync(join(site.out, 'diagnostics.json'), 'utf8')).best;
    expect([roc.positive, confusion.counts[0][0] / 60]).toEqual(['cancer', chosen.validation.recall]);
    expect(parties[0].log.text()).toMatch(/own validation .*recall.*\(positive class "cancer", threshold 0\.0/);
  });

  test.each([
    ['one output', {}, ['cancer', 'healthy']],
    ['two outputs', TWO_OUTPUTS, ['cancer', 'healthy']],
    ['one output for the cancers', dataset({ classes: ['healthy', 'cancer'] }), ['healthy', 'cancer']],
  ])('each export of a net with %s decides as predict does, at its own threshold', async (_, changes, classes) => {
    const site = hospitals({ a: RARE, b: RARE });
    const validate = site.file('validation', { rows: 400, cases: 12 });
    const { chosen } = await site.run({ rounds: 3, threshold: { recall: 0.8 }, ...changes }, { validate });
    const json = (name) => JSON.parse(readFileSync(join(site.out, name), 'utf8'));
    expect(json('inference_config.json')).toMatchObject({ positive_class: 'cancer', threshold: chosen.threshold });
    const rows = readFileSync(validate, 'utf8').trim().split('\n').slice(1);
    const input = new ort.Tensor(Float32Array.from(rows.flatMap((row) => row.split(',').slice(1))), [rows.length, 2]);
    const { last_1: newest, last_3: oldest } = checkedManifest(site.out).models;
    expect(oldest.threshold).not.toBe(newest.threshold);
    for (const { onnx, checkpoint, threshold, inference_config: config } of [newest, oldest]) {
      const { predictions } = await useModel(join(site.out, checkpoint), validate);
      const { predicted, scores } = await (await ort.InferenceSession.create(join(site.out, onnx))).run({ input });
      expect(Array.from(predicted.data, (position) => classes[position])).toEqual(
        predictions.map(({ result }) => result),
      );
      expect(scores.data[0]).toBeCloseTo(predictions[0].score, 5);
      expect(json(config).threshold).toBe(threshold);
    }
    const { measures } = await useModel(site.out, validate);
    rmSync(join(site.out, 'checkpoints'), { recursive: true });
    expect((await useModel(site.out, validate)).measures).toEqual(measures);
  });

  test('the job or a flag can give another threshold', async () => {
    const site = hospitals({ a: RARE, b: RARE });
    const validate = site.file('validation', TEST);
    await site.run({ rounds: 2, threshold: { recall: 0.95 } }, { validate });
    expect(historyOf(site.out).map(({ validation }) => validation.recall)).toEqual([0.95, 0.95]);
    expect((await useModel(site.out, validate, { threshold: 0.9 })).measures.recall).toBeLessThan(0.3);
    await expect(useModel(site.out, validate, { threshold: 2 })).rejects.toThrow('between 0 and 1');
    const out = join(site.folder, 'fixed');
    expect((await site.run({ rounds: 1, threshold: 0.2 }, { validate, out })).checkpoint.threshold).toBe(0.2);
  });
});

describe('the positive class', () => {
  const [FEW, MOST] = [60, 140].map((cases) => ({ rows: 200, cases }));
  const PRIVATE = { privacy: { epsilon: 8, public_scaling: true }, threshold: 0.5 };

  test.each([
    ['is the rarer over all parties', { a: MOST, b: { rows: 600, cases: 12 } }, {}, 'cancer', undefined],
    ['is the rarer if that is second', { a: MOST, b: MOST }, {}, 'healthy', undefined],
    ['is the one that the job names', { a: MOST, b: MOST }, dataset({ positive: 'Cancer' }), 'cancer', undefined],
    [
      'is the second that it lists',
      { a: FEW, b: FEW },
      dataset({ classes: ['healthy', 'cancer'] }),
      'cancer',
      undefined,
    ],
    [
      'is doubted if that is common',
      { a: FEW, b: FEW },
      dataset({ classes: ['cancer', 'healthy'] }),
      'healthy',
      /is "cancer", set dataset.positive/,
    ],
    [
      'is doubted if nothing may be counted',
      { a: FEW, b: FEW },
      PRIVATE,
      'healthy',
      /under privacy.*set dataset.positive/,
    ],
  ])('%s', async (_, tables, changes, name, doubt) => {
    const { last, warnings } = await hospitals(tables).run({ rounds: 1, ...changes });
    expect(last.positive_class).toBe(name);
    expect(warnings).toEqual(doubt ? [expect.stringMatching(doubt)] : []);
  });

  test("under privacy follows the server's validation data, and a warm start keeps it", async () => {
    const site = hospitals({ a: FEW, b: FEW });
    const { last } = await site.run({ rounds: 1, ...PRIVATE }, { validate: site.file('validation', FEW) });
    const next = await hospitals({ a: MOST, b: MOST }).run({ rounds: 1, initial_weights: site.out });
    expect([last.positive_class, next.last.positive_class]).toEqual(['cancer', 'cancer']);
  });

  test('is settled without the count of a party that has fewer than ten cases', async () => {
    const prevalenceWith = async (cases) => {
      const site = hospitals({ a: { rows: 100, cases: 15 }, b: { rows: 100, cases } });
      return (await site.run({ rounds: 1 })).checkpoint.meta.schema.prevalence;
    };
    expect([await prevalenceWith(0), await prevalenceWith(9), await prevalenceWith(11)]).toEqual([0.1, 0.1, 0.13]);
  });

  test.each([
    [{ a: FEW, b: FEW }, dataset({ positive: 'canser' }), /"canser" is not one of the classes, which are "cancer"/],
    [{ a: FEW, b: FEW }, { ...TWO_OUTPUTS, task: 'multi', threshold: 0.2 }, /threshold: is for two classes/],
    [{ a: FEW, b: FEW }, { threshold: { recall: 0.9 } }, /threshold: a recall needs validation/],
    [{ a: { rows: 99, cases: 5 }, b: { rows: 99, cases: 5 } }, {}, /dataset.classes.*dataset.positive/],
  ])('what cannot be settled is refused (%#)', async (tables, changes, message) => {
    await expect(hospitals(tables).run({ rounds: 1, ...changes })).rejects.toThrow(message);
  });
});
