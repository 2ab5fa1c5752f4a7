import { BUILT_IN } from '#core';
import { positiveScore } from '../scores.js';
import { defineMetric, type Meter, type MetricValues } from './metric.js';
import { addToSketch, SKETCH_SIZE, tiesOfSketches, totalOf, type Tie } from './score-sketch.js';

/** `ties` run from the lowest score to the highest. */
function rankMeasures(ties: Iterable<Tie>, all: Tie): MetricValues {
  if (all.negatives === 0 || all.positives === 0) return {};
  let [negativesBelow, positivesBelow, orderedPairs, ks] = [0, 0, 0, 0];
  for (const { negatives, positives } of ties) {
    orderedPairs += positives * (negativesBelow + negatives / 2);
    negativesBelow += negatives;
    positivesBelow += positives;
    ks = Math.max(ks, negativesBelow / all.negatives - positivesBelow / all.positives);
  }
  return { auc: Math.min(1, orderedPairs / (all.negatives * all.positives)), ks: Math.min(1, ks) };
}

function* tiesOfSorted(negative: Float32Array, positive: Float32Array): Generator<Tie> {
  for (let [n, p] = [0, 0]; n < negative.length || p < positive.length;) {
    const [score, firstNegative, firstPositive] = [Math.min(negative[n] ?? Infinity, positive[p] ?? Infinity), n, p];
    while (negative[n] === score) n++;
    while (positive[p] === score) p++;
    yield { negatives: n - firstNegative, positives: p - firstPositive };
  }
}

function exact(): Meter {
  const byClass: [number[], number[]] = [[], []];
  return {
    add({ labels, scores }) {
      labels.data.forEach((label, row) => byClass[label]!.push(positiveScore(scores, row)));
    },
    values() {
      const [negative, positive] = [new Float32Array(byClass[0]).sort(), new Float32Array(byClass[1]).sort()];
      return rankMeasures(tiesOfSorted(negative, positive), { negatives: negative.length, positives: positive.length });
    },
  };
}

function sketchesOf(tally: Float64Array): [Float64Array, Float64Array] {
  return [tally.subarray(0, SKETCH_SIZE), tally.subarray(SKETCH_SIZE)];
}

export const ranking = defineMetric({
  name: 'ranking',
  version: BUILT_IN,
  tasks: ['binary'],
  better: { auc: 'higher', ks: 'higher' },
  size: () => 2 * SKETCH_SIZE,
  add(tally, { labels, scores }) {
    const sketches = sketchesOf(tally);
    labels.data.forEach((label, row) => addToSketch(sketches[label]!, positiveScore(scores, row)));
  },
  values(tally) {
    const [negatives, positives] = sketchesOf(tally);
    const ties = tiesOfSketches({ negatives, positives });
    return rankMeasures(ties, totalOf(ties));
  },
  exact,
});
