import { BUILT_IN } from '#core';
import { predictedClass } from '../scores.js';
import { defineMetric, type ChartedMetric } from './metric.js';

/** With more classes than this there is no confusion matrix. */
const MOST_CONFUSED = 100;

const metric = defineMetric({
  name: 'classification',
  version: BUILT_IN,
  tasks: ['binary', 'multi'],
  better: { accuracy: 'higher', precision: 'higher', recall: 'higher', f1: 'higher' },
  // For each class: the rows that have it, the rows predicted as it, and the rows with both. Then the confusion matrix.
  size: ({ classes: { length } }) => 3 * length + (length > MOST_CONFUSED ? 0 : length ** 2),
  add(tally, { schema, labels, scores }) {
    const { length } = schema.classes;
    for (let row = 0; row < labels.data.length; row++) {
      const [label, predicted] = [labels.data[row]!, predictedClass(scores, row)];
      tally[3 * label]!++;
      tally[3 * predicted + 1]!++;
      if (label === predicted) tally[3 * label + 2]!++;
      if (length <= MOST_CONFUSED) tally[(3 + label) * length + predicted]!++;
    }
  },
  values(tally, { task, classes }) {
    // As in scikit-learn, a class counts if it occurs or is predicted, and 0 / 0 is 0.
    const all = classes.map((_, i) => ({
      actual: tally[3 * i]!,
      predicted: tally[3 * i + 1]!,
      right: tally[3 * i + 2]!,
    }));
    const total = (counts: typeof all, of: (count: (typeof all)[number]) => number): number =>
      counts.reduce((sum, count) => sum + (of(count) || 0), 0);
    const averaged = task === 'binary' ? all.slice(1) : all.filter(({ actual, predicted }) => actual + predicted > 0);
    const mean = (of: Parameters<typeof total>[1]): number => total(averaged, of) / averaged.length;
    return {
      accuracy: total(all, ({ right }) => right) / total(all, ({ actual }) => actual),
      precision: mean(({ right, predicted }) => right / predicted),
      recall: mean(({ right, actual }) => right / actual),
      f1: mean(({ right, actual, predicted }) => (2 * right) / (actual + predicted)),
    };
  },
});

export const classification: ChartedMetric = {
  ...metric,
  diagnostics(tally, { classes }) {
    const { length } = classes;
    if (length > MOST_CONFUSED) return {};
    const counts = classes.map((_, label) => [...tally.subarray((3 + label) * length, (4 + label) * length)]);
    return { confusion: { classes: [...classes], counts } };
  },
};
