// A histogram of scores that adds up over parties and still tells apart neighbouring float32 values.
//
// No fixed bins can: an untrained net may put every score within a millionth of the others. So a plain histogram is
// followed by finer and finer ones, each wrapped around a few short tables of prime length, as in a count-min sketch
// (Cormode and Muthukrishnan 2005). While the two classes share bins, the reader splits the crowded ones. These stand
// out in the wrapped tables, and the order within the others hardly matters.
const COARSE_BINS = 2048;
const PARTS = 16;
const LEVELS = 5;
const PERIODS = [757, 761, 769];

/** A bin is crowded if it holds this share of either class. Splitting goes on while one holds it of both. */
const CROWDED_SHARE = 7e-4;
const FITTING_PASSES = 6;

const LEVEL_SIZE = PERIODS.reduce((sum, period) => sum + period);

/** Counters for one class. */
export const SKETCH_SIZE = COARSE_BINS + LEVELS * LEVEL_SIZE;

/** Rows whose scores are not told apart. */
export interface Tie {
  readonly negatives: number;
  readonly positives: number;
}

interface Bin extends Tie {
  /** Among all the bins of its level. */
  readonly index: number;
  readonly level: number;
}

export function totalOf(ties: readonly Tie[]): Tie {
  const sum = (key: keyof Tie): number => ties.reduce((total, tie) => total + tie[key], 0);
  return { negatives: sum('negatives'), positives: sum('positives') };
}

/** Rises with the score, and has most room where probabilities usually are, on the scale of their logits. */
function finestBin(score: number): number {
  const inside = Math.min(Math.max(score, 0), 1);
  const logit = Math.min(Math.max(Math.log(inside / (1 - inside)), -110), 20);
  // A net trained on a loss such as MSE can score outside 0 to 1.
  const position = logit / (Math.abs(logit) + 4) + (score - inside) / (Math.abs(score - inside) + 1) / 4;
  return Math.floor(((position + 1.25) / 2.5) * COARSE_BINS * PARTS ** LEVELS);
}

export function addToSketch(sketch: Float64Array, score: number): void {
  let bin = finestBin(score);
  for (let level = LEVELS - 1; level >= 0; level--) {
    let start = COARSE_BINS + level * LEVEL_SIZE;
    for (const period of PERIODS) {
      sketch[start + (bin % period)]!++;
      start += period;
    }
    bin = Math.floor(bin / PARTS);
  }
  sketch[bin]!++;
}

/** The rows of two sketches, from the lowest score to the highest. */
export function tiesOfSketches(sketches: Readonly<Record<keyof Tie, Float64Array>>): Tie[] {
  const coarse = Int32Array.from({ length: COARSE_BINS }, (_, index) => index);
  let open = binsOf(0, coarse, sketches.negatives, sketches.positives);
  let closed: Bin[] = [];
  const all = totalOf(open);
  const isCrowded = (bin: Bin): boolean =>
    Math.max(bin.negatives / all.negatives, bin.positives / all.positives) > CROWDED_SHARE;
  const isTied = (bin: Bin): boolean =>
    Math.min(bin.negatives / all.negatives, bin.positives / all.positives) > CROWDED_SHARE;
  for (let level = 0; level < LEVELS && open.some(isTied); level++) {
    closed = closed.concat(open.filter((bin) => !isCrowded(bin)));
    const crowded = open.filter(isCrowded);
    const parts = new Int32Array(crowded.length * PARTS).map(
      (_, i) => crowded[Math.floor(i / PARTS)]!.index * PARTS + (i % PARTS),
    );
    const countsOf = (key: keyof Tie): Float64Array =>
      split(
        crowded.map((bin) => bin[key]),
        all[key],
        tablesOf(sketches[key], level, parts),
      );
    open = binsOf(level + 1, parts, countsOf('negatives'), countsOf('positives'));
  }
  return closed.concat(open).sort((a, b) => a.index * PARTS ** b.level - b.index * PARTS ** a.level);
}

function binsOf(level: number, indexes: Int32Array, negatives: Float64Array, positives: Float64Array): Bin[] {
  const bins: Bin[] = [];
  indexes.forEach((index, i) => {
    if (negatives[i]! + positives[i]! > 0)
      bins.push({ index, level, negatives: negatives[i]!, positives: positives[i]! });
  });
  return bins;
}

interface Table {
  readonly counters: Float64Array;
  /** For each part of each crowded bin, its counter. */
  readonly slots: Int32Array;
}

function tablesOf(sketch: Float64Array, level: number, parts: Int32Array): Table[] {
  let end = COARSE_BINS + level * LEVEL_SIZE;
  return PERIODS.map((period) => ({
    counters: sketch.subarray(end, (end += period)),
    slots: parts.map((index) => index % period),
  }));
}

/** Shares each bin's rows among its parts so that the tables come out right, by iterative proportional fitting. */
function split(counts: readonly number[], total: number, tables: readonly Table[]): Float64Array {
  // A part holds no more than its smallest counter. The cube favours the parts that stand out.
  const parts = new Float64Array(counts.length * PARTS).map(
    (_, i) =>
      tables.reduce(
        (most, { counters, slots }) => Math.min(most, counters[slots[i]!]!),
        counts[Math.floor(i / PARTS)]!,
      ) ** 3,
  );
  const uncrowded = Math.max(
    0,
    counts.reduce((rest, count) => rest - count, total),
  );
  const others = tables.map(({ counters }) => counters.map(() => uncrowded / counters.length));
  fitToBins(parts, counts);
  for (let pass = 0; pass < FITTING_PASSES; pass++) {
    tables.forEach((table, i) => fitToTable(parts, others[i]!, table));
    fitToBins(parts, counts);
  }
  return parts;
}

function fitToBins(parts: Float64Array, counts: readonly number[]): void {
  counts.forEach((count, bin) => {
    const [start, end] = [bin * PARTS, (bin + 1) * PARTS];
    let sum = 0;
    for (let i = start; i < end; i++) sum += parts[i]!;
    for (let i = start; i < end; i++) parts[i] = sum > 0 ? (parts[i]! / sum) * count : count / PARTS;
  });
}

/** `others` is what each counter gets from rows outside the crowded bins. */
function fitToTable(parts: Float64Array, others: Float64Array, { counters, slots }: Table): void {
  const sums = others.slice();
  for (let i = 0; i < parts.length; i++) sums[slots[i]!]! += parts[i]!;
  for (let i = 0; i < parts.length; i++) parts[i] = (parts[i]! / sums[slots[i]!]!) * counters[slots[i]!]! || 0;
  // These move slowly, because each counter has its own and could otherwise explain any count away.
  for (let i = 0; i < others.length; i++) others[i] = others[i]! * Math.sqrt(Math.sqrt(counters[i]! / sums[i]!)) || 0;
}
