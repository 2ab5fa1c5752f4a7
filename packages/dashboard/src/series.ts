import type { Points } from './view.js';

/** At most about `most` points that look like the whole line: both ends, and each stretch's lowest and highest. */
export function thinned({ x, y }: Points, most: number): Points {
  if (x.length <= most) return { x: [...x], y: y.map(shortened) };
  // A power of two, so that a growing line keeps its stretches from one update to the next and does not flicker.
  const stretch = 2 ** Math.ceil(Math.log2((2 * x.length) / most));
  const kept = new Set([0]);
  for (let start = 0; start < x.length; start += stretch) {
    let [low, high] = [start, start];
    for (let i = start; i < Math.min(start + stretch, x.length); i++) {
      if (y[i]! < y[low]!) low = i;
      if (y[i]! > y[high]!) high = i;
    }
    kept.add(Math.min(low, high)).add(Math.max(low, high));
  }
  const indices = [...kept.add(x.length - 1)];
  return { x: indices.map((i) => x[i]!), y: indices.map((i) => shortened(y[i]!)) };
}

function shortened(value: number): number {
  return Number(value.toPrecision(7));
}
