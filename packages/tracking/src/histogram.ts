import type { Tensors } from '#core';
import type { Histogram } from './tracker.js';

const BUCKETS = 30;
/** Beyond these many values in a tensor, or in a model, a sample stands for them. */
const MOST_PER_TENSOR = 1 << 16;
const MOST_PER_MODEL = 1 << 20;
/** A prime. Steps of this length, around the end, visit different places in all rows and columns alike. */
const LEAP = 2_654_435_761;

/** Every one of the first 64 rounds, then 32 for each doubling: a chart cannot show more, and long runs stay small. */
export function hasHistograms(round: number): boolean {
  return round % 2 ** Math.max(0, Math.floor(Math.log2(round)) - 5) === 0;
}

/** Of the floating-point tensors. Values that are not finite are left out. */
export function histogramsOf(tensors: Tensors): Record<string, Histogram> {
  const floats = [...tensors].flatMap(([name, { dtype, data }]) => (dtype === 'float32' ? [{ name, data }] : []));
  const counted = floats.reduce((sum, { data }) => sum + Math.min(data.length, MOST_PER_TENSOR), 0);
  const most = Math.ceil(MOST_PER_TENSOR * Math.min(1, MOST_PER_MODEL / counted));
  const entries = floats.map(({ name, data }) => [name, histogramOf(data, most)] as const);
  return Object.fromEntries(entries.filter(([, { min, max }]) => min <= max));
}

function histogramOf(all: Float32Array, most: number): Histogram {
  const values = all.length > most ? sample(all, most) : all;
  let min = Infinity;
  let max = -Infinity;
  let sum = 0;
  let squares = 0;
  for (let i = 0; i < values.length; i++) {
    const value = values[i]!;
    if (!Number.isFinite(value)) continue;
    if (value < min) min = value;
    if (value > max) max = value;
    sum += value;
    squares += value * value;
  }
  const counts = new Array<number>(min < max ? BUCKETS : 1).fill(0);
  const perUnit = min < max ? BUCKETS / (max - min) : 0;
  for (let i = 0; i < values.length; i++) {
    const value = values[i]!;
    if (Number.isFinite(value)) counts[Math.min(BUCKETS - 1, ((value - min) * perUnit) | 0)]!++;
  }
  const scale = all.length / values.length;
  return { min, max, sum: sum * scale, squares: squares * scale, counts: counts.map((count) => count * scale) };
}

/** Short runs of neighbours, since fetching from memory is most of the cost. */
function sample(values: Float32Array, count: number): Float32Array {
  const picked = new Float32Array(count);
  for (let i = 0, start = 0; i < count; i++) {
    if (i % 8 === 0) start = ((i / 8) * LEAP) % values.length;
    picked[i] = values[(start + (i % 8)) % values.length]!;
  }
  return picked;
}
