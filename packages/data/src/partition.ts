import { counted, EntenteError, quote, Random } from '#core';

/** How a simulation deals one file's rows to its parties. */
export type Partition =
  | { readonly kind: 'iid' }
  | { readonly kind: 'dirichlet'; readonly alpha: number }
  | { readonly kind: 'labels'; readonly count: number };

/** One party's part of a partition. `index` counts from 0. */
export interface Share {
  readonly partition: Partition;
  readonly parties: number;
  readonly index: number;
  readonly seed: number;
}

/** NIID-Bench draws again until each party has this many rows. */
const WANTED_ROWS = 10;
const DRAWS = 100;

/** Reads `iid`, `dirichlet:A` or `labels:K`. */
export function parsePartition(spec: string): Partition {
  const [, kind, argument] = /^(dirichlet|labels):(.+)$/.exec(spec) ?? [];
  const value = Number(argument);
  if (spec === 'iid') return { kind: 'iid' };
  if (kind === 'dirichlet' && value >= 1e-6 && value <= 1e9) return { kind, alpha: value };
  if (kind === 'labels' && Number.isInteger(value) && value > 0) return { kind, count: value };
  const message = `${quote(spec)} is not a partition. Give iid, dirichlet:A with A above 0 (such as dirichlet:0.5), or labels:K with K classes a party (such as labels:2).`;
  throw new EntenteError('usage', message);
}

/**
 * The positions of one party's rows, in file order. Every row goes to exactly one party, and no party is left empty.
 * `classes` holds a number for each row that is equal within a class; only `iid` does without.
 */
export function shareRows(share: Share, rows: number, classes?: ArrayLike<number>): Uint32Array {
  const { partition, parties, index, seed } = share;
  if (rows < parties) {
    throw new EntenteError('data', `${counted(rows, 'row')} cannot be dealt to ${parties} parties. Use fewer parties.`);
  }
  const order = new Random(seed, 'partition', 'rows').permutation(rows);
  if (partition.kind === 'iid') return part(order, evenCounts(rows, parties), index).sort();
  if (!classes) {
    throw new EntenteError('usage', `the partition ${partition.kind} needs classes. For a regression, use iid.`);
  }
  const groups = groupByClass(order, classes);
  const sizes = groups.map((group) => group.length);
  const random = new Random(seed, 'partition', 'counts');
  const counts =
    partition.kind === 'dirichlet'
      ? dirichletCounts(sizes, { parties, alpha: partition.alpha, random })
      : withMinimumRows(labelCounts(sizes, { parties, each: partition.count, random }), 1);
  return Uint32Array.from(groups.flatMap((group, i) => [...part(group, counts[i]!, index)])).sort();
}

const total = (values: readonly number[]) => values.reduce((sum, value) => sum + value, 0);

function part(rows: Uint32Array, counts: readonly number[], index: number): Uint32Array {
  const start = total(counts.slice(0, index));
  return rows.slice(start, start + counts[index]!);
}

function evenCounts(rows: number, parts: number): number[] {
  return Array.from({ length: parts }, (_, i) => Math.floor(rows / parts) + (i < rows % parts ? 1 : 0));
}

/** Classes come in the order in which `order` meets them, so their names and numbers do not matter. */
function groupByClass(order: Uint32Array, classes: ArrayLike<number>): Uint32Array[] {
  const groups = new Map<number, number[]>();
  for (const row of order) {
    const group = groups.get(classes[row]!);
    if (group) group.push(row);
    else groups.set(classes[row]!, [row]);
  }
  return [...groups.values()].map((group) => Uint32Array.from(group));
}

/** Rows by class, then by party. */
type Counts = number[][];

function heldBy(counts: Counts): number[] {
  return counts[0]!.map((_, party) => total(counts.map((ofClass) => ofClass[party]!)));
}

interface DirichletOptions {
  readonly parties: number;
  readonly alpha: number;
  readonly random: Random;
}

/** Li et al. 2022, "Federated Learning on Non-IID Data Silos". Unlike theirs, it ends for any data. */
function dirichletCounts(sizes: readonly number[], options: DirichletOptions): Counts {
  const wanted = Math.min(WANTED_ROWS, Math.ceil(total(sizes) / options.parties / 4));
  let counts = drawCounts(sizes, options);
  for (let draw = 1; draw < DRAWS && Math.min(...heldBy(counts)) < wanted; draw++) counts = drawCounts(sizes, options);
  return withMinimumRows(counts, wanted);
}

/** Moves rows from the richest parties until each has `wanted`. */
function withMinimumRows(counts: Counts, wanted: number): Counts {
  const held = heldBy(counts);
  for (let party = 0; party < held.length; party++) {
    while (held[party]! < wanted) {
      const richest = held.indexOf(Math.max(...held));
      const largest = counts.reduce((a, b) => (b[richest]! > a[richest]! ? b : a));
      largest[richest]!--;
      held[richest]!--;
      largest[party]!++;
      held[party]!++;
    }
  }
  return counts;
}

function drawCounts(sizes: readonly number[], { parties, alpha, random }: DirichletOptions): Counts {
  const evenShare = total(sizes) / parties;
  const held = new Array<number>(parties).fill(0);
  return sizes.map((size) => {
    // A party that already holds an even share gets no more.
    const logs = held.map((rows) => (rows < evenShare ? logOfGammaDraw(alpha, random) : -Infinity));
    const largest = Math.max(...logs);
    const weights = logs.map((value) => Math.exp(value - largest));
    const sum = total(weights);
    let [reached, dealt] = [0, 0];
    return weights.map((weight, party) => {
      reached += weight;
      const count = Math.floor((reached / sum) * size) - dealt;
      dealt += count;
      held[party]! += count;
      return count;
    });
  });
}

/** Marsaglia and Tsang 2000. As a logarithm, since draws of a small shape underflow. */
function logOfGammaDraw(shape: number, random: Random): number {
  if (shape < 1) return logOfGammaDraw(shape + 1, random) + Math.log(1 - random.uniform()) / shape;
  const d = shape - 1 / 3;
  for (;;) {
    const x = random.normal();
    const v = (1 + x / Math.sqrt(9 * d)) ** 3;
    if (v > 0 && Math.log(1 - random.uniform()) < (x * x) / 2 + d * (1 - v + Math.log(v))) return Math.log(d * v);
  }
}

/** Each party takes the `each` classes with the fewest takers so far; a class is split evenly among its takers. */
function labelCounts(
  sizes: readonly number[],
  { parties, each, random }: { parties: number; each: number; random: Random },
): Counts {
  const fewest = Math.ceil(sizes.length / parties);
  if (each < fewest || each > sizes.length) {
    const message = `labels:${each} cannot deal ${counted(sizes.length, 'class', 'classes')} to ${counted(parties, 'party', 'parties')}. Give a number from ${fewest} to ${sizes.length}.`;
    throw new EntenteError('usage', message);
  }
  const takers = sizes.map((): number[] => []);
  for (let party = 0; party < parties; party++) {
    const choice = [...random.permutation(sizes.length)].sort((a, b) => takers[a]!.length - takers[b]!.length);
    for (const i of choice.slice(0, each)) takers[i]!.push(party);
  }
  return takers.map((ofClass, i) => {
    const counts = new Array<number>(parties).fill(0);
    evenCounts(sizes[i]!, ofClass.length).forEach((count, k) => (counts[ofClass[k]!] = count));
    return counts;
  });
}
