import { BUILT_IN } from '#core';
import { predictedClass } from '../scores.js';
import { defineMetric } from './metric.js';

/** With more classes than this, only their mean is reported. */
const MOST_NAMED_CLASSES = 20;

/**
 * Intersection over union, over all pixels at once. `iou` is the second class's of two, and otherwise the mean over the
 * classes that occur or are predicted, as scikit-learn's `jaccard_score` has them.
 */
export const iou = defineMetric({
  name: 'iou',
  version: BUILT_IN,
  tasks: ['binary', 'multi'],
  applies: ({ perPixel }) => perPixel === true,
  better: { iou: 'higher', mean_iou: 'higher', 'iou_*': 'higher' },
  // For each class: the intersection and the union.
  size: ({ classes }) => 2 * classes.length,
  add(tally, { labels, scores }) {
    for (let pixel = 0; pixel < labels.data.length; pixel++) {
      const label = labels.data[pixel]!;
      const predicted = predictedClass(scores, pixel);
      tally[2 * label + 1]!++;
      tally[label === predicted ? 2 * label : 2 * predicted + 1]!++;
    }
  },
  values(tally, { task, classes }) {
    const each = classes.map((_, i) => tally[2 * i]! / tally[2 * i + 1]!);
    const present = each.filter(Number.isFinite);
    const mean = present.reduce((sum, value) => sum + value, 0) / present.length;
    if (task === 'binary') return { iou: each[1], mean_iou: mean };
    const named =
      classes.length > MOST_NAMED_CLASSES ? [] : classes.map((name, i) => [`iou_${name}`, each[i]] as const);
    return { iou: mean, ...Object.fromEntries(named) };
  },
});
