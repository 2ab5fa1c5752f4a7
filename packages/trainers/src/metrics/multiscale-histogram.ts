// A histogram that adds up over parties although none of them knows where the others' values lie, or how far they spread.
//
// It has a level for each bin width, and each level's few bins wrap around. The reader starts from the widest bins,
// which cover all numbers. Each level shows where the values lie, and so how to unwrap the next, until they no longer fit.
const BINS = 32;
const FINER = 4;
const WIDTHS = Array.from({ length: 30 }, (_, level) => FINER ** (19 - level));
/** Larger values count as this. */
const LARGEST = (BINS / 2 - 1) * WIDTHS[0]!;

export interface HistogramBin {
  readonly from: number;
  readonly to: number;
  /** How many values it holds, then the sum over them of each term. */
  readonly sums: readonly number[];
}

const wrapped = (index: number): number => ((index % BINS) + BINS) % BINS;
const bounded = (value: number): number => Math.min(Math.max(value, -LARGEST), LARGEST);

export class MultiscaleHistogram {
  readonly size: number;
  readonly #depth: number;

  /** Each bin sums this many terms beside its count. */
  constructor(terms: number) {
    this.#depth = 1 + terms;
    this.size = WIDTHS.length * BINS * this.#depth;
  }

  /** Each of `terms` has a number for each value. A value stands for as many as `counts` says. */
  add(
    tally: Float64Array,
    values: ArrayLike<number>,
    terms: readonly ArrayLike<number>[] = [],
    counts?: ArrayLike<number>,
  ): void {
    if (values.length === 0) return;
    let [low, high] = [Infinity, -Infinity];
    for (let i = 0; i < values.length; i++) {
      low = Math.min(low, bounded(values[i]!));
      high = Math.max(high, bounded(values[i]!));
    }
    // Below the last level that these values fit, all the values together cannot.
    const last = WIDTHS.findLastIndex((width) => Math.floor(high / width) - Math.floor(low / width) < BINS);
    const [depth, width] = [this.#depth, WIDTHS[last]!];
    const [first, sums] = [Math.floor(low / width), new Float64Array(BINS * depth)];
    for (let i = 0; i < values.length; i++) {
      const at = (Math.floor(bounded(values[i]!) / width) - first) * depth;
      sums[at]! += counts?.[i] ?? 1;
      for (let term = 1; term < depth; term++) sums[at + term]! += terms[term - 1]![i]!;
    }
    for (let level = 0; level <= last; level++) {
      for (let bin = 0; bin < BINS; bin++) {
        const at = this.#start(level, Math.floor((first + bin) / FINER ** (last - level)));
        for (let k = 0; k < depth; k++) tally[at + k]! += sums[bin * depth + k]!;
      }
    }
    // A short batch would show its few values on levels that nobody reads.
    tally.fill(0, this.#start(this.#descend(tally).level + 1, 0), this.size);
  }

  /** The bins that hold values, rising, at the finest width that fits: they span 9 to 32 bins, if the values differ. */
  read(tally: Float64Array): HistogramBin[] {
    const { level, held } = this.#descend(tally);
    return held.map((index) => ({
      from: index * WIDTHS[level]!,
      to: (index + 1) * WIDTHS[level]!,
      sums: [...tally.subarray(this.#start(level, index), this.#start(level, index) + this.#depth)],
    }));
  }

  #descend(tally: Float64Array): { level: number; held: number[] } {
    for (let [level, first, count] = [0, -BINS / 2, BINS]; ; level++) {
      const indexes = Array.from({ length: count }, (_, i) => first + i);
      const held = indexes.filter((index) => tally[this.#start(level, index)]! > 0);
      [first, count] = [held[0]! * FINER, (held.at(-1)! - held[0]! + 1) * FINER];
      // From 2^53 on, neighbouring bins have one index.
      if (!(count <= BINS) || level === WIDTHS.length - 1 || Math.abs(first) > 2 ** 52) return { level, held };
    }
  }

  #start(level: number, index: number): number {
    return (level * BINS + wrapped(index)) * this.#depth;
  }
}
