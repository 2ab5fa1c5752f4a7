import { BUILT_IN, sizeOf, type DataSchema } from '#core';
import { addExactly, carry, EXACT_ONE, EXACT_SUM_SIZE, readExactSum } from './exact-sum.js';
import { defineMetric, type OwnMetric } from './metric.js';

// The tally of one output. The labels' sums are exact, because their variance is a small difference of two large
// numbers when they lie far from zero, and no centre is known that all parties share.
const [COUNT, SQUARED_ERROR, ABSOLUTE_ERROR, LABELS] = [0, 1, 2, 3];
const LABEL_SQUARES = LABELS + EXACT_SUM_SIZE;
const SIZE = LABEL_SQUARES + EXACT_SUM_SIZE;

/** More outputs than this, as for a picture, are measured as one. */
const MAX_OUTPUTS = 64;

export function outputsOf({ labelShape }: DataSchema): number {
  return sizeOf(labelShape) > MAX_OUTPUTS ? 1 : sizeOf(labelShape);
}

/** The sum of the labels' squared distances from their mean. */
function spreadOf(tally: Float64Array): number {
  const count = BigInt(Math.round(tally[COUNT]!));
  const scaled = count * readExactSum(tally, LABEL_SQUARES) - readExactSum(tally, LABELS) ** 2n / EXACT_ONE;
  return Number(scaled) / Number(EXACT_ONE) / tally[COUNT]!;
}

const metric = defineMetric({
  name: 'regression',
  version: BUILT_IN,
  tasks: ['regression'],
  better: { rmse: 'lower', mae: 'lower', r2: 'higher' },
  totalsOnly: true,
  size: (schema) => SIZE * outputsOf(schema),
  add(tally, { schema, labels, scores }) {
    const outputs = outputsOf(schema);
    for (let i = 0; i < labels.data.length; i++) {
      const [start, label] = [SIZE * (i % outputs), labels.data[i]!];
      const error = scores.data[i]! - label;
      tally[start + COUNT]!++;
      tally[start + SQUARED_ERROR]! += error * error;
      tally[start + ABSOLUTE_ERROR]! += Math.abs(error);
      addExactly(tally, start + LABELS, label);
      addExactly(tally, start + LABEL_SQUARES, label * label);
    }
  },
  values(tally, schema) {
    const outputs = Array.from({ length: outputsOf(schema) }, (_, i) => tally.subarray(SIZE * i, SIZE * (i + 1)));
    const mean = (of: (output: Float64Array) => number): number =>
      outputs.reduce((sum, output) => sum + of(output), 0) / outputs.length;
    return {
      rmse: mean((output) => Math.sqrt(output[SQUARED_ERROR]! / output[COUNT]!)),
      mae: mean((output) => output[ABSOLUTE_ERROR]! / output[COUNT]!),
      r2: mean((output) => 1 - output[SQUARED_ERROR]! / spreadOf(output)),
    };
  },
});

export const regression: OwnMetric = {
  ...metric,
  close(tally) {
    for (let start = 0; start < tally.length; start += SIZE)
      for (const sum of [LABELS, LABEL_SQUARES]) carry(tally, start + sum);
  },
};
