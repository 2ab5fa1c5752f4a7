import { BUILT_IN, type DataSchema } from '#core';
import { positiveScore } from '../scores.js';
import type { Diagnostics } from './diagnostics.js';
import { defineMetric, type Gauge, type MetricValues } from './metric.js';
import { rocPoints } from './roc.js';
import {
  binsOf,
  countRows,
  firstCuts,
  MOST_BINS,
  planSplit,
  totalOf,
  unorderedPairs,
  withParts,
} from './score-bins.js';
import type { Bin, Tie } from './score-bins.js';

/** The rows are counted again until neither measure can be further than this from its exact value. */
const WANTED = 5e-4;
/** If they cannot be, a measure that may be further off than this is left out. */
const TOLERATED = 1e-3;
/** Several times what the hardest known scores need. */
const MOST_RECOUNTS = 32;

interface Ranking {
  readonly auc: number;
  readonly ks: number;
}

/** `ties` run from the lowest score to the highest. Both measures are NaN if a class has no rows. */
function rankingOf(ties: readonly Tie[]): Ranking {
  const all = totalOf(ties);
  let [negativesBelow, positivesBelow, orderedPairs, ks] = [0, 0, 0, ties.length > 0 ? 0 : NaN];
  for (const { negatives, positives } of ties) {
    orderedPairs += positives * (negativesBelow + negatives / 2);
    negativesBelow += negatives;
    positivesBelow += positives;
    ks = Math.max(ks, negativesBelow / all.negatives - positivesBelow / all.positives);
  }
  return { auc: Math.min(1, orderedPairs / (all.negatives * all.positives)), ks };
}

/** How far each measure can be from its exact value: as far as it moves if, in every bin, the negatives come first. */
function doubtOf(bins: readonly Bin[]): Ranking {
  const ordered = bins.flatMap((bin): Tie[] =>
    unorderedPairs(bin) > 0
      ? [
          { ...bin, positives: 0 },
          { ...bin, negatives: 0 },
        ]
      : [bin],
  );
  const [estimate, highest] = [rankingOf(bins), rankingOf(ordered)];
  return { auc: highest.auc - estimate.auc, ks: highest.ks - estimate.ks };
}

function valuesOf(bins: readonly Bin[]): MetricValues {
  const [{ auc, ks }, doubt] = [rankingOf(bins), doubtOf(bins)];
  return { auc: doubt.auc <= TOLERATED ? auc : undefined, ks: doubt.ks <= TOLERATED ? ks : undefined };
}

function diagnosticsOf(ties: readonly Tie[], { classes }: DataSchema): Diagnostics {
  const { negatives, positives } = totalOf(ties);
  return negatives > 0 && positives > 0 ? { roc: { positive: classes[1]!, points: rocPoints(ties) } } : {};
}

/** Reads a tally, and can have its rows counted again. */
export function rankingGauge(tally: Float64Array, schema: DataSchema): Gauge {
  let read: Bin[] | undefined;
  const bins = (): Bin[] => (read ??= binsOf(tally, firstCuts()));
  return {
    add: (rows) => countRows(tally, firstCuts(), rows),
    async refine(recount) {
      for (let recounts = 0; recounts < MOST_RECOUNTS; recounts++) {
        const { auc, ks } = doubtOf(bins());
        if (!(Math.max(auc, ks) > WANTED)) return;
        const { split, cuts } = planSplit(bins());
        const counts = await recount(cuts);
        const finer = counts && withParts(bins(), split, binsOf(counts, cuts));
        if (!finer) return;
        read = finer;
      }
    },
    values: () => valuesOf(bins()),
    diagnostics: () => (valuesOf(bins()).auc === undefined ? {} : diagnosticsOf(bins(), schema)),
  };
}

/** Neighbours of one class come as one, which changes neither the measures nor the curve. */
function tiesOfSorted(negative: Float32Array, positive: Float32Array): Tie[] {
  const ties: { negatives: number; positives: number }[] = [];
  for (let [n, p] = [0, 0]; n < negative.length || p < positive.length;) {
    const [score, firstNegative, firstPositive] = [Math.min(negative[n] ?? Infinity, positive[p] ?? Infinity), n, p];
    while (negative[n] === score) n++;
    while (positive[p] === score) p++;
    const [negatives, positives, last] = [n - firstNegative, p - firstPositive, ties.at(-1)];
    if (last?.positives === 0 && positives === 0) last.negatives += negatives;
    else if (last?.negatives === 0 && negatives === 0) last.positives += positives;
    else ties.push({ negatives, positives });
  }
  return ties;
}

function exact(schema: DataSchema): Gauge {
  const byClass: [number[], number[]] = [[], []];
  let sorted: Tie[] | undefined;
  const ties = (): Tie[] =>
    (sorted ??= tiesOfSorted(new Float32Array(byClass[0]).sort(), new Float32Array(byClass[1]).sort()));
  return {
    add: ({ labels, scores }) => labels.data.forEach((label, row) => byClass[label]!.push(positiveScore(scores, row))),
    values: () => ({ ...rankingOf(ties()) }),
    diagnostics: () => diagnosticsOf(ties(), schema),
  };
}

export const ranking = defineMetric({
  name: 'ranking',
  version: BUILT_IN,
  tasks: ['binary'],
  better: { auc: 'higher', ks: 'higher' },
  size: () => 2 * MOST_BINS,
  add: (tally, rows) => countRows(tally, firstCuts(), rows),
  values: (tally) => valuesOf(binsOf(tally, firstCuts())),
  exact,
});
