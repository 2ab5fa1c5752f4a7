import { readFileSync } from 'node:fs';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { floatTensor, Random, Registry } from '#core';
import { defineMetric, INFERENCE_PLUGINS } from './internal.js';
import { addExactly, EXACT_ONE, EXACT_SUM_SIZE, readExactSum } from './metrics/exact-sum.js';
import { ranking } from './metrics/ranking.js';
import { measuresOfTally, metersOn, ROWS, tallyLength, useMetrics } from './tally.js';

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

/** The measures from the summed tallies of three unequal parties. */
function federated(data, registry = builtIn) {
  const { schema, labels } = scored(data);
  const cuts = [0, 1, Math.ceil(labels.shape[0] / 3), labels.shape[0]];
  const tallies = [0, 1, 2].map((party) => {
    const tally = new Float64Array(tallyLength(schema, registry));
    tally[ROWS] = cuts[party + 1] - cuts[party];
    for (const meter of metersOn(tally, schema, registry)) meter.add(scored(data, cuts[party], cuts[party + 1]));
    return tally;
  });
  return measuresOfTally(
    tallies.reduce((sum, tally) => sum.map((value, i) => value + tally[i])),
    schema,
    registry,
  );
}

function exactRanking(data) {
  const meter = ranking.exact(scored(data).schema);
  meter.add(scored(data));
  return meter.values();
}

test.each(CASES)("summed tallies give scikit-learn's measures of the pooled rows: $name", (data) => {
  const near = ([name, value]) => [name, expect.closeTo(value, ['auc', 'ks'].includes(name) ? 3 : 9)];
  expect(federated(data)).toEqual({
    ...Object.fromEntries(Object.entries(data.expected).map(near)),
    loss: 40,
    rows: 40,
  });
});

test.each(CASES.filter(({ task }) => task === 'binary'))('AUC and KS in one place are exact: $name', (data) => {
  const { auc, ks } = data.expected;
  expect(exactRanking(data)).toEqual({ auc: expect.closeTo(auc, 12), ks: expect.closeTo(ks, 12) });
});

const sigmoid = (logit) => 1 / (1 + Math.exp(-logit));
const SCORES = {
  spread: ({ signal }) => sigmoid(2 * signal),
  saturated: ({ signal, centre }) => sigmoid(20 * signal + 5 * centre),
  bunched: ({ signal, centre, width }) => sigmoid(centre + width * signal),
  'in a few bunches': ({ signal, centre, width, random }) => sigmoid(centre + random.below(5) + width * signal),
  'half bunched': ({ signal, centre, width, random }) => sigmoid(random.below(2) ? signal : centre + width * signal),
  'half constant': ({ signal, centre }) => sigmoid(centre + Math.max(0, signal)),
  'outside 0 to 1': ({ signal }) => 3 * signal,
};

test.each(Object.keys(SCORES))('AUC from tallies is within 1e-3 for scores that are %s', (kind) => {
  const property = fc.property(fc.nat(), fc.constantFrom(30, 300, 3000, 10_000), (seed, rows) => {
    const random = new Random(seed);
    const [centre, width] = [random.normal(0, 2), 10 ** random.uniform(-7, -2)];
    const labels = Array.from({ length: rows }, (_, i) => Number(i % 3 === 0));
    const scores = labels.map((label) => SCORES[kind]({ signal: random.normal(label), centre, width, random }));
    const data = { task: 'binary', labels, scores, rows };
    expect(Math.abs(federated(data).auc - exactRanking(data).auc)).toBeLessThan(1e-3);
  });
  fc.assert(property, { seed: 1, numRuns: 8 });
});

test('a measure that is undefined is left out', () => {
  const constant = { labels: [1, 1, 1, 1], scores: [0.2, 0.7, 0.8, 0.9], rows: 4 };
  expect(federated({ task: 'binary', ...constant })).toEqual({
    loss: 4,
    accuracy: 0.75,
    precision: 1,
    recall: 0.75,
    f1: 6 / 7,
    rows: 4,
  });
  expect(exactRanking({ task: 'binary', ...constant })).toEqual({});
  const far = { ...constant, task: 'regression', labels: Array(4).fill(1e9 + 0.1) };
  expect(Object.keys(federated(far))).toEqual(['loss', 'rmse', 'mae', 'rows']);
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

test("a user's metric joins the tally once it is in use, and cannot take another's name", () => {
  const withMetric = (measure) => {
    const add = (tally, { labels }) => labels.data.forEach((label) => (tally[0] += label));
    const values = ([sum]) => ({ [measure]: sum });
    const metric = defineMetric({ name: 'own', version: '1', tasks: ['binary'], size: () => 1, add, values });
    return new Registry([metric, ...INFERENCE_PLUGINS]);
  };
  const data = { task: 'binary', labels: [1, 0, 1, 1], scores: [0.9, 0.1, 0.8, 0.3], rows: 4 };
  const [registry, clashing] = [withMetric('positives'), withMetric('auc')];
  expect(federated(data, registry)).not.toHaveProperty('positives');
  [registry, clashing].forEach(useMetrics);
  expect(federated(data, registry)).toMatchObject({ positives: 3, auc: 1 });
  expect(() => federated(data, clashing)).toThrow('Two metrics give a measure named "auc"');
});
