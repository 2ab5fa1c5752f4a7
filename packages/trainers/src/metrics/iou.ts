import { BUILT_IN } from '#core';
import { rateOfRight } from './classes.js';
import { defineMetric, type OwnMetric } from './metric.js';
import { classifier, predictedClass } from './scores.js';

/** With more classes than this, only their mean is reported. */
const MOST_NAMED_CLASSES = 20;

function count(tally: Float64Array, label: number, predicted: number, pixels: number): void {
  tally[2 * label + 1]! += pixels;
  tally[label === predicted ? 2 * label : 2 * predicted + 1]! += pixels;
}

/**
 * Intersection over union, over all pixels at once. `iou` is the positive class's of two, and otherwise the mean over the
 * classes that occur or are predicted, as scikit-learn's `jaccard_score` has them.
 */
const metric = defineMetric({
  name: 'iou',
  version: BUILT_IN,
  tasks: ['binary', 'multi'],
  applies: ({ perPixel }) => perPixel === true,
  better: { iou: 'higher', mean_iou: 'higher', 'iou_*': 'higher' },
  // For each class: the intersection and the union.
  size: ({ classes }) => 2 * classes.length,
  add(tally, { schema, labels, scores, threshold }) {
    const classAt = classifier({ schema, threshold });
    for (let pixel = 0; pixel < labels.data.length; pixel++)
      count(tally, labels.data[pixel]!, predictedClass(scores, pixel, classAt), 1);
  },
  values(tally, { task, classes, positive = 1 }) {
    const each = classes.map((_, i) => tally[2 * i]! / tally[2 * i + 1]!);
    const present = each.filter(Number.isFinite);
    const mean = present.reduce((sum, value) => sum + value, 0) / present.length;
    if (task === 'binary') return { iou: each[positive], mean_iou: mean };
    const named =
      classes.length > MOST_NAMED_CLASSES ? [] : classes.map((name, i) => [`iou_${name}`, each[i]] as const);
    return { iou: mean, ...Object.fromEntries(named) };
  },
});

export const iou: OwnMetric = {
  ...metric,
  addGroups(tally, { classes: groups = [] }) {
    for (const group of groups) {
      const { labels, outcome } = group;
      if ('predicted' in outcome) {
        for (const [label, pixels] of labels) count(tally, label, outcome.predicted, pixels);
        continue;
      }
      const rate = rateOfRight(group, outcome.right);
      for (const [label, pixels] of labels) {
        tally[2 * label]! += pixels * rate;
        tally[2 * label + 1]! += pixels * (2 - rate);
      }
    }
  },
};
