import { EntenteError, sizeOf, type Shape } from '#core';
import { invalidJob } from '../errors.js';

/**
 * Stands for "any number of rows". It is a large prime, so an axis whose length is a multiple of it holds the rows.
 * That is how a graph with static shapes gets an open row axis, and how ops that would mix rows are found.
 */
export const ANY_ROWS = 10_000_019;

export function holdsRows(length: number): boolean {
  return length > 0 && length % ANY_ROWS === 0;
}

/** "[rows, 16]". */
export function showShape(shape: Shape): string {
  const show = (length: number): string =>
    holdsRows(length) ? (length === ANY_ROWS ? 'rows' : `${length / ANY_ROWS} x rows`) : String(length);
  return `[${shape.map(show).join(', ')}]`;
}

export function mixesRows(how: string): EntenteError {
  return invalidJob(`${how} would mix the rows of a batch. Keep the row axis whole, and work on the other axes.`);
}

export function range(length: number): number[] {
  return Array.from({ length }, (_, i) => i);
}

/** An axis as a position from 0. Negative ones count from the end. */
export function axisOf(shape: Shape, axis: number, rank = shape.length): number {
  if (!Number.isInteger(axis) || axis < -rank || axis >= rank) {
    throw invalidJob(
      `there is no axis ${axis} in the shape ${showShape(shape)}. Use one from ${-rank} to ${rank - 1}.`,
    );
  }
  return axis < 0 ? axis + rank : axis;
}

/** Like `axisOf`, for an op that combines or picks values along the axis. */
export function workingAxis(shape: Shape, axis: number): number {
  const position = axisOf(shape, axis);
  if (holdsRows(shape[position]!)) throw mixesRows(`working along axis ${axis} of ${showShape(shape)}`);
  return position;
}

export function withRank(shape: Shape, rank: number): Shape {
  return [...range(rank - shape.length).map(() => 1), ...shape];
}

/** The shape of an element-wise result, by NumPy's rules. */
export function broadcast(...shapes: readonly Shape[]): Shape {
  const rank = Math.max(...shapes.map((shape) => shape.length));
  const aligned = shapes.map((shape) => withRank(shape, rank));
  return range(rank).map((axis) => {
    const lengths = new Set(aligned.map((shape) => shape[axis]!).filter((length) => length !== 1));
    if (lengths.size > 1) {
      throw invalidJob(`the shapes ${shapes.map(showShape).join(' and ')} do not fit each other. Make them equal.`);
    }
    return [...lengths][0] ?? 1;
  });
}

/** `wanted` with its -1 filled in, checked against the number of values in `shape`. */
export function resolveShape(shape: Shape, wanted: Shape): Shape {
  const known = sizeOf(wanted.filter((length) => length !== -1));
  const resolved = wanted.map((length) => (length === -1 ? sizeOf(shape) / known : length));
  if (sizeOf(resolved) !== sizeOf(shape) || !resolved.every((length) => Number.isInteger(length) && length > 0)) {
    const advice = shape.some(holdsRows) ? 'Write -1 for the rows, and lengths that' : 'Give lengths that';
    const size = sizeOf(shape.map((length) => (holdsRows(length) ? length / ANY_ROWS : length)));
    throw invalidJob(`${showShape(shape)} cannot be reshaped to ${showShape(wanted)}. ${advice} multiply to ${size}.`);
  }
  const [from, to] = [shape.indexOf(ANY_ROWS), resolved.indexOf(ANY_ROWS)];
  if (from >= 0 && to >= 0 && sizeOf(shape.slice(0, from)) !== sizeOf(resolved.slice(0, to))) {
    throw mixesRows(`reshaping ${showShape(shape)} to ${showShape(resolved)}`);
  }
  return resolved;
}
