import { sizeOf, type Shape } from '#core';
import { range } from './shapes.js';

/** For each axis that a value shows, the axis of its node that holds it. */
export type Layout = readonly number[];

export function invert(permutation: readonly number[]): number[] {
  return permutation.map((_, position) => permutation.indexOf(position));
}

export function pick<T>(items: readonly T[], positions: readonly number[]): T[] {
  return positions.map((position) => items[position]!);
}

export function isAscending(numbers: readonly number[]): boolean {
  return numbers.every((number, i) => i === 0 || numbers[i - 1]! < number);
}

/** The layout that stores axes in the order of these keys. */
export function layoutBy(keys: readonly number[]): Layout {
  return invert(range(keys.length).sort((a, b) => keys[a]! - keys[b]! || a - b));
}

/** The layout in which the same stored numbers show the shape `to`, unless the reshape has to move them. */
export function layoutAfterReshape(from: Shape, layout: Layout, to: Shape): Layout | undefined {
  const source = range(from.length).filter((axis) => from[axis] !== 1);
  const stored = layoutBy(pick(layout, source));
  const lengths = pick(from, source);
  const keys: number[] = [];
  let next = 0;
  while (keys.length < to.length) {
    // A run of old axes becomes a run of new ones. It must lie in one piece in memory.
    const [first, start] = [next, keys.length];
    let end = start + 1;
    while (sizeOf(lengths.slice(first, next)) !== sizeOf(to.slice(start, end))) {
      if (sizeOf(lengths.slice(first, next)) < sizeOf(to.slice(start, end))) next++;
      else end++;
    }
    if (stored.slice(first, next).some((place, i) => place !== stored[first]! + i)) return undefined;
    while (keys.length < end) keys.push(stored[first] ?? keys.at(-1) ?? 0);
  }
  return layoutBy(keys);
}
