import { BUILT_IN } from '#core';
import { predictedClass } from '../scores.js';
import { defineMetric } from './metric.js';

export const classification = defineMetric({
  name: 'classification',
  version: BUILT_IN,
  tasks: ['binary', 'multi'],
  // For each class: the rows that have it, the rows predicted as it, and the rows with both.
  size: ({ classes }) => 3 * classes.length,
  add(tally, { labels, scores }) {
    for (let row = 0; row < labels.data.length; row++) {
      const [label, predicted] = [labels.data[row]!, predictedClass(scores, row)];
      tally[3 * label]!++;
      tally[3 * predicted + 1]!++;
      if (label === predicted) tally[3 * label + 2]!++;
    }
  },
  values(tally, { task, classes }) {
    // As in scikit-learn, a class counts if it occurs or is predicted, and 0 / 0 is 0.
    const counts = classes
      .map((_, i) => ({ actual: tally[3 * i]!, predicted: tally[3 * i + 1]!, right: tally[3 * i + 2]! }))
      .filter(({ actual, predicted }) => actual + predicted > 0);
    const total = (of: (count: (typeof counts)[number]) => number): number =>
      counts.reduce((sum, count) => sum + (of(count) || 0), 0);
    const accuracy = total(({ right }) => right) / total(({ actual }) => actual);
    if (task === 'binary') return { accuracy };
    return {
      accuracy,
      precision: total(({ right, predicted }) => right / predicted) / counts.length,
      recall: total(({ right, actual }) => right / actual) / counts.length,
      f1: total(({ right, actual, predicted }) => (2 * right) / (actual + predicted)) / counts.length,
    };
  },
});
