import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { floatTensor, parseJob, Random, Registry } from '#core';
import { createRegistry } from '../built-ins.js';
import { defineMetric, directionOf, directionsFor, INFERENCE_PLUGINS, isBetter } from './internal.js';
import { addExactly, EXACT_ONE, EXACT_SUM_SIZE, readExactSum } from './metrics/exact-sum.js';
import { ranking } from './metrics/ranking.js';
import { areCuts, countRows, countsLength } from './metrics/score-bins.js';
import { evaluationOfTally, gaugesOn, ROWS, tallyLength, useMetrics } from './tally.js';

const CASES = JSON.parse(readFileSync(new URL('fixtures/measures.json', import.meta.url), 'utf8'));
const builtIn = new Registry(INFERENCE_PLUGINS);

/** Rows `from` to `to` of a case, as a metric gets them. */
function scored({ task, labels, scores, rows = 40 }, from = 0, to = rows) {
  const [labelWidth, width] = [labels.length / rows, scores.length / rows];
  const classes = task === 'regression' ? [] : Array.from({ length: Math.max(2, width) }, (_, i) => String(i));
  const part = (values, size) => floatTensor(values.slice(from * size, to * size), [to - from, size]);
  return {
    schema: { task, classes, labelShape: task === 'regression' ? [labelWidth] : [] },
    labels: part(labels, labelWidth),
    scores: part(scores, width),
    loss: { sum: to ** 2 - from ** 2, weight: to - from },
  };
}

/** The evaluation from the sums of three unequal parties. `recounted` is what they hold when they are asked again. */
async function federated(data, { registry = builtIn, recounted = data } = {}) {
  const { schema, labels } = scored(data);
  const ends = [0, 1, Math.ceil(labels.shape[0] / 3), labels.shape[0]];
  const summed = (held, length, add) =>
    [0, 1, 2]
      .map((party) => {
        const own = new Float64Array(length);
        add(own, scored(held, ends[party], ends[party + 1]));
        return own;
      })
      .reduce((sum, own) => sum.map((value, i) => value + own[i]));
  const tally = summed(data, tallyLength(schema, registry), (own, rows) => {
    own[ROWS] = rows.labels.shape[0];
    for (const gauge of gaugesOn(own, schema, registry).values()) gauge.add(rows);
  });
  let recounts = 0;
  const recount = async (cuts) => {
    expect(areCuts(cuts)).toBe(true);
    recounts++;
    return recounted && summed(recounted, countsLength(cuts), (own, rows) => countRows(own, cuts, rows));
  };
  return { ...(await evaluationOfTally(tally, { schema, registry, recount })), recounts };
}

function exactRanking(data) {
  const meter = ranking.exact(scored(data).schema);
  meter.add(scored(data));
  return meter;
}

const areaUnder = (points) =>
  points.slice(1).reduce((area, [x, y], i) => area + ((x - points[i][0]) * (y + points[i][1])) / 2, 0);

test.each(CASES)("summed tallies give scikit-learn's measures of the pooled rows: $name", async (data) => {
  const near = ([name, value]) => [name, expect.closeTo(value, ['auc', 'ks'].includes(name) ? 3 : 9)];
  const { measures, diagnostics } = await federated(data);
  expect(measures).toEqual({ ...Object.fromEntries(Object.entries(data.expected).map(near)), loss: 40, rows: 40 });
  expect(diagnostics.confusion?.counts).toEqual(data.confusion);
  if (data.task === 'binary') expect(areaUnder(diagnostics.roc.points)).toBeCloseTo(data.expected.auc, 2);
});

test.each(CASES.filter(({ task }) => task === 'binary'))('in one place AUC, KS and ROC are exact: $name', (data) => {
  const { auc, ks } = data.expected;
  const meter = exactRanking(data);
  expect(meter.values()).toEqual({ auc: expect.closeTo(auc, 12), ks: expect.closeTo(ks, 12) });
  const { positive, points } = meter.diagnostics().roc;
  expect([positive, points[0], points.at(-1)]).toEqual(['1', [0, 0], [1, 1]]);
  for (const point of points) expect(data.roc).toContainEqual(point.map((rate) => expect.closeTo(rate, 3)));
  expect(areaUnder(points)).toBeCloseTo(auc, 3);
});

const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const SCORES = {
  spread: ({ signal }) => sigmoid(2 * signal),
  saturated: ({ signal, centre }) => sigmoid(20 * signal + 5 * centre),
  bunched: ({ signal, centre, width }) => sigmoid(centre + width * signal),
  'in many bunches': ({ signal, width, random }) => sigmoid(random.below(300) / 50 - 3 + width * signal),
  'half bunched': ({ signal, centre, width, random }) => sigmoid(random.below(2) ? signal : centre + width * signal),
  'half constant': ({ signal, centre }) => sigmoid(centre + Math.max(0, signal)),
  'often tied': ({ signal }) => sigmoid(Math.round(20 * signal) / 20),
  'crowded around a tie': ({ label, signal, centre, random }) =>
    sigmoid(centre + (label ? 0 : signal * 10 ** random.uniform(-7, 0))),
  'outside 0 to 1': ({ signal, width }) => signal / width,
  'denormal or zero': ({ signal }) => Math.round(signal) * 1e-44,
};

function generated(kind, { seed, rows, every }) {
  const random = new Random(seed);
  const [centre, width] = [random.normal(0, 2), 10 ** random.uniform(-7, -2)];
  const labels = Array.from({ length: rows }, (_, i) => Number(i % every === 0));
  const scores = labels.map((label) => SCORES[kind]({ label, signal: random.normal(label), centre, width, random }));
  return { task: 'binary', labels, scores, rows };
}

test.each(Object.keys(SCORES))('AUC and KS from sums are within 5e-4 for scores that are %s', async (kind) => {
  const sets = fc.record({ seed: fc.nat(), rows: fc.constantFrom(4, 30, 300, 3000), every: fc.constantFrom(3, 1000) });
  const property = fc.asyncProperty(sets, async (set) => {
    const data = generated(kind, set);
    const [{ measures, diagnostics }, exact] = [await federated(data), exactRanking(data).values()];
    expect(Math.abs(measures.auc - exact.auc)).toBeLessThanOrEqual(5e-4);
    expect(Math.abs(measures.ks - exact.ks)).toBeLessThanOrEqual(5e-4);
    expect(diagnostics.roc.points.length).toBeLessThan(410);
  });
  await fc.assert(property, { seed: 1, numRuns: 8 });
});

test('AUC is left out, not guessed, if it needs a recount that fails or finds other scores', async () => {
  const set = { seed: 2, rows: 300, every: 3 };
  const data = generated('bunched', set);
  expect(await federated(data)).toMatchObject({ measures: { auc: expect.any(Number) } });
  for (const recounted of [null, generated('spread', set)]) {
    const { measures, diagnostics, recounts } = await federated(data, { recounted });
    expect(Object.keys(measures)).toEqual(['loss', 'accuracy', 'precision', 'recall', 'f1', 'rows']);
    expect([Object.keys(diagnostics), recounts]).toEqual([['confusion'], 1]);
  }
});

test('scores that the first bins tell apart are not counted again', async () => {
  const data = { task: 'binary', labels: [0, 1, 0, 1, 0, 1], scores: [0, 0, 0.4, 0.41, 1, 1], rows: 6 };
  expect(await federated(data)).toMatchObject({ measures: { auc: 5 / 9 }, recounts: 0 });
});

test('residual bands hold the rows that lie in them, at least 5 each, at any offset and scale', async () => {
  const sets = fc.tuple(fc.nat(), fc.constantFrom(0, -3, 1e4, 1.7e9), fc.constantFrom(1e-3, 1, 1e5));
  const property = fc.asyncProperty(sets, async ([seed, offset, relative]) => {
    const random = new Random(seed);
    const scale = Math.max(relative, Math.abs(offset) * 1e-5);
    const scores = Array.from({ length: 300 }, () => Math.fround(random.normal(offset, scale))).sort((a, b) => a - b);
    const labels = scores.map((score) => Math.fround(random.normal(score, scale / 3)));
    const { bands, histogram } = (await federated({ task: 'regression', labels, scores, rows: 300 })).diagnostics
      .residuals;
    const rows = scores.map((score, i) => ({ score, residual: labels[i] - score }));
    const mean = (values) => values.reduce((sum, value) => sum + value, 0) / values.length;
    for (const { from, to, count, ...band } of bands) {
      const inside = rows.filter(({ score }) => score >= from && score < to);
      const centre = mean(inside.map(({ residual }) => residual));
      const deviation = Math.sqrt(mean(inside.map(({ residual }) => (residual - centre) ** 2)));
      expect(count).toBe(inside.length);
      const expected = { predicted: mean(inside.map(({ score }) => score)), mean: centre, deviation };
      for (const key in expected) expect((band[key] - expected[key]) / scale).toBeCloseTo(0, 6);
    }
    for (const { from, to, count } of histogram) {
      expect(count).toBe(rows.filter(({ residual }) => residual >= from && residual < to).length);
    }
    for (const counts of [bands, histogram].map((list) => list.map(({ count }) => count))) {
      expect(mean(counts) * counts.length).toBeCloseTo(300);
      expect(Math.min(counts.length, ...counts)).toBeGreaterThanOrEqual(5);
    }
  });
  await fc.assert(property, { seed: 1, numRuns: 20 });
  const few = { task: 'regression', labels: [1, 2, 3, 4], scores: [1.5, 2, 2, 5], rows: 4 };
  expect((await federated(few)).diagnostics).toEqual({});
});

test('a measure that is undefined is left out', async () => {
  const constant = { labels: [1, 1, 1, 1], scores: [0.2, 0.7, 0.8, 0.9], rows: 4 };
  const { measures, diagnostics } = await federated({ task: 'binary', ...constant });
  expect(measures).toEqual({ loss: 4, accuracy: 0.75, precision: 1, recall: 0.75, f1: 6 / 7, rows: 4 });
  expect(diagnostics).not.toHaveProperty('roc');
  expect(exactRanking({ task: 'binary', ...constant }).values()).toEqual({ auc: NaN, ks: NaN });
  const far = { ...constant, task: 'regression', labels: Array(4).fill(1e9 + 0.1) };
  expect(Object.keys((await federated(far)).measures)).toEqual(['loss', 'rmse', 'mae', 'rows']);
});

test('sums of float32 values and of their squares are exact', () => {
  const property = fc.property(fc.array(fc.float({ noNaN: true, noDefaultInfinity: true })), (values) => {
    const terms = values.flatMap((value) => [value, value * value]);
    const tally = new Float64Array(EXACT_SUM_SIZE);
    for (const term of terms) addExactly(tally, 0, term);
    expect(readExactSum(tally, 0)).toBe(terms.reduce((sum, term) => sum + BigInt(term * Number(EXACT_ONE)), 0n));
  });
  fc.assert(property, { seed: 1 });
});

function ownMetric(measure, more) {
  const add = (tally, { labels }) => labels.data.forEach((label) => (tally[0] += label));
  const values = ([sum]) => ({ [measure]: sum });
  return defineMetric({ name: 'own', version: '1', tasks: ['binary'], size: () => 1, add, values, ...more });
}

test("a user's metric joins the tally once it is in use, and cannot take another's name", async () => {
  const data = { task: 'binary', labels: [1, 0, 1, 1], scores: [0.9, 0.1, 0.8, 0.3], rows: 4 };
  const [registry, clashing] = ['positives', 'auc'].map(
    (name) => new Registry([ownMetric(name), ...INFERENCE_PLUGINS]),
  );
  expect((await federated(data, { registry })).measures).not.toHaveProperty('positives');
  [registry, clashing].forEach(useMetrics);
  expect((await federated(data, { registry })).measures).toMatchObject({ positives: 3, auc: 1 });
  await expect(federated(data, { registry: clashing })).rejects.toThrow('Two metrics give a measure named "auc"');
});

test('a job can be ranked by the measures of its task, each in its own direction', () => {
  const directions = (changes, { plugins, schema } = {}) => {
    const job = { rounds: 1, nn_define: [], loss: { loss_fn: 'CrossEntropyLoss' }, optimizer: { optimizer: 'SGD' } };
    return directionsFor(parseJob({ ...job, ...changes }), createRegistry(plugins), schema);
  };
  expect(Object.fromEntries(directions({ loss: { loss_fn: 'MSELoss' } }))).toEqual({
    train_loss: 'lower',
    loss: 'lower',
    rmse: 'lower',
    mae: 'lower',
    r2: 'higher',
  });
  expect(directionOf('auc', directions({}))).toBe('higher');
  const multi = directions({}, { schema: { task: 'multi', labelShape: [] } });
  expect(() => directionOf('auc', multi)).toThrow(/cannot rank models by "auc". It has .*"accuracy"/);
  expect(directions({ privacy: { epsilon: 1, delta: 1e-5 } }).has('train_loss')).toBe(false);
  const withOwn = (better) => directions({}, { plugins: [ownMetric('cost_a', { better })] });
  expect(directionOf('cost_a', withOwn({ 'cost_*': 'lower' }))).toBe('lower');
  expect(() => directionOf('cost_a', withOwn(undefined))).toThrow("under its metric's better");
  expect(() => withOwn({ cost_a: 'min' })).toThrow('must give "lower" or "higher"');
  const pairs = [1, 2, 3, NaN, undefined].map((value) => [isBetter(value, 2, 'lower'), isBetter(2, value, 'higher')]);
  expect(pairs.map(String)).toEqual(['true,true', 'false,false', 'false,false', 'false,true', 'false,true']);
});
