// A histogram of scores that adds up over parties.
//
// No fixed bins can keep the ranking measures exact enough: an untrained net may put every score within a millionth of
// the others, and with few positives each one's rank counts. But the counts bound their own error, because only the
// order within a bin is unknown. So the rows are counted again, in finer bins where it matters, until that bound is small.
import { positiveScore } from '../scores.js';
import type { ScoredRows } from './metric.js';

/** The first count has this many bins, and no later one has more. */
export const MOST_BINS = 4096;
/** How many bins are split at once. */
const MOST_SPLITS = MOST_BINS / 8;

const SIGN = 2 ** 31;
const PLACES = 2 ** 32;

/** Rows whose scores are not told apart. */
export interface Tie {
  readonly negatives: number;
  readonly positives: number;
}

/** The rows whose scores have the places from `from` up to, but not including, `to`. */
export interface Bin extends Tie {
  readonly from: number;
  readonly to: number;
}

export function totalOf(ties: readonly Tie[]): Tie {
  const sum = (key: keyof Tie): number => ties.reduce((total, tie) => total + tie[key], 0);
  return { negatives: sum('negatives'), positives: sum('positives') };
}

const float = new Float32Array(1);
const floatBits = new Uint32Array(float.buffer);

/** A score's place in the order of all float32 values. */
function placeOf(score: number): number {
  float[0] = score;
  const bits = floatBits[0]!;
  return bits < SIGN ? SIGN + bits : PLACES - bits;
}

let first: readonly number[] | undefined;

/** They are closest where probabilities usually are, on the scale of their logits. 0 and 1 each have a bin of their own. */
export function firstCuts(): readonly number[] {
  if (first) return first;
  const steps = (count: number): number[] => Array.from({ length: count }, (_, i) => (i + 0.5) / count);
  const logits = steps(MOST_BINS - 256).map((step) => (8 * step - 4) / (1 - Math.abs(2 * step - 1)));
  // A net trained on a loss such as MSE can score outside 0 to 1.
  const outside = steps(120).flatMap((step) => [-step / (1 - step), 1 / (1 - step)]);
  const scores = [...logits.map((logit) => 1 / (1 + Math.exp(-logit))).filter((score) => score > 1e-30), ...outside];
  return (first = rising([...scores.map(placeOf), ...[0, 1].flatMap((end) => [placeOf(end), placeOf(end) + 1])]));
}

function rising(places: readonly number[]): number[] {
  return [...new Set(places)].filter((place) => place > 0 && place < PLACES).sort((a, b) => a - b);
}

/** Whether `countRows` can take them. */
export function areCuts(cuts: readonly number[]): boolean {
  return cuts.length < MOST_BINS && cuts.every((cut, i) => cut > (cuts[i - 1] ?? 0));
}

/** For each bin between the cuts, and those at both ends: its negatives, then its positives. */
export function countsLength(cuts: readonly number[]): number {
  return 2 * (cuts.length + 1);
}

export function countRows(
  counts: Float64Array,
  cuts: readonly number[],
  { labels, scores }: Pick<ScoredRows, 'labels' | 'scores'>,
): void {
  for (let row = 0; row < labels.data.length; row++) {
    const place = placeOf(positiveScore(scores, row));
    let bin = 0;
    for (let end = cuts.length; bin < end;) {
      const middle = (bin + end) >>> 1;
      if (place < cuts[middle]!) end = middle;
      else bin = middle + 1;
    }
    counts[2 * bin + labels.data[row]!]!++;
  }
}

/** Those that hold rows, from the lowest scores to the highest. */
export function binsOf(counts: Float64Array, cuts: readonly number[]): Bin[] {
  const bins: Bin[] = [];
  for (let i = 0; i <= cuts.length; i++) {
    const [negatives, positives] = [counts[2 * i]!, counts[2 * i + 1]!];
    if (negatives + positives > 0) bins.push({ from: cuts[i - 1] ?? 0, to: cuts[i] ?? PLACES, negatives, positives });
  }
  return bins;
}

/** How many pairs of a negative and a positive row have an unknown order. Equal scores are known to be tied. */
export function unorderedPairs({ from, to, negatives, positives }: Bin): number {
  return to - from > 1 ? negatives * positives : 0;
}

/** The bins to count again, and the cuts that split them. A bin's parts go by the root of its pairs, which leaves fewest. */
export function planSplit(bins: readonly Bin[]): { split: ReadonlySet<Bin>; cuts: number[] } {
  const split = bins
    .filter((bin) => unorderedPairs(bin) > 0)
    .sort((a, b) => unorderedPairs(b) - unorderedPairs(a))
    .slice(0, MOST_SPLITS);
  const weightOf = (bin: Bin): number => Math.sqrt(unorderedPairs(bin));
  const weight = split.reduce((sum, bin) => sum + weightOf(bin), 0);
  const spare = MOST_BINS - 1 - 3 * split.length;
  const cuts = split.flatMap((bin) => {
    const width = bin.to - bin.from;
    const parts = Math.min(width, 2 + Math.floor((spare * weightOf(bin)) / weight));
    return Array.from({ length: parts + 1 }, (_, i) => bin.from + Math.floor((width * i) / parts));
  });
  return { split: new Set(split), cuts: rising(cuts) };
}

/** `bins`, with `parts` in place of those that were split. Undefined if the two counts are not of the same scores. */
export function withParts(bins: readonly Bin[], split: ReadonlySet<Bin>, parts: readonly Bin[]): Bin[] | undefined {
  const finer: Bin[] = [];
  let next = 0;
  for (const bin of bins) {
    if (!split.has(bin)) {
      finer.push(bin);
      continue;
    }
    const own: Bin[] = [];
    for (; next < parts.length && parts[next]!.from < bin.to; next++) {
      if (parts[next]!.from >= bin.from) own.push(parts[next]!);
    }
    const { negatives, positives } = totalOf(own);
    if (negatives !== bin.negatives || positives !== bin.positives) return undefined;
    finer.push(...own);
  }
  return finer;
}
