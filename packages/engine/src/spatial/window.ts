import { sizeOf, type Shape } from '#core';
import type { Attributes } from '../graph/node.js';
import { misfit, range } from '../graph/shapes.js';
import type { Value } from '../graph/value.js';

/** How a window slides along one axis of a picture or sequence. */
export interface Sweep {
  /** The length of the axis. */
  readonly length: number;
  /** The number of places that the window stops at. */
  readonly stops: number;
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  /** The padding at the start. */
  readonly before: number;
}

type SweepRequest = Omit<Sweep, 'stops'> & { readonly after: number; readonly ceil?: boolean };

export function sweep({ after, ceil = false, ...axis }: SweepRequest): Sweep {
  const { length, stride, before } = axis;
  const room = (before + length + after - reachOf(axis)) / stride;
  let stops = (ceil ? Math.ceil(room) : Math.floor(room)) + 1;
  // A window may hang over the end, but must not start in the padding there.
  if (ceil && (stops - 1) * stride >= before + length) stops--;
  if (stops >= 1) return { ...axis, stops };
  throw misfit(
    `its window spans ${reachOf(axis)}, but the input is only ${before + length + after} long with its padding. Use a smaller kernel_size or more padding.`,
  );
}

export function reachOf({ taps, dilation }: Pick<Sweep, 'taps' | 'dilation'>): number {
  return (taps - 1) * dilation + 1;
}

/** How far the windows reach in all, from the start of the padding. */
export function coverOf(axis: Sweep): number {
  return (axis.stops - 1) * axis.stride + reachOf(axis);
}

/** The padding at the end that gives exactly the sweep's stops. */
export function paddingAfter(axis: Sweep): number {
  return Math.max(0, coverOf(axis) - axis.before - axis.length);
}

/** The sweeps as ONNX's Conv and MaxPool take them, with this padding at the ends. */
export function windowAttributes(sweeps: readonly Sweep[], after: readonly number[]): Attributes {
  return {
    kernel_shape: sweeps.map((axis) => axis.taps),
    strides: sweeps.map((axis) => axis.stride),
    dilations: sweeps.map((axis) => axis.dilation),
    pads: [...sweeps.map((axis) => axis.before), ...after],
  };
}

/** The position that a tap reads at a stop, or -1 in the padding. */
export function positionAt(axis: Sweep, stop: number, tap: number): number {
  const position = stop * axis.stride + tap * axis.dilation - axis.before;
  return position >= 0 && position < axis.length ? position : -1;
}

export function countOf(sweeps: readonly Sweep[], what: 'length' | 'stops' | 'taps'): number {
  return sizeOf(sweeps.map((axis) => axis[what]));
}

/** For each tap of the window, the position that it reads at each stop. All three count row-major over the axes. */
export function positionsOf(sweeps: readonly Sweep[]): Int32Array[] {
  return sweeps.reduce<Int32Array[]>(
    (outerTaps, axis) =>
      outerTaps.flatMap((outer) =>
        range(axis.taps).map((tap) =>
          new Int32Array(outer.length * axis.stops).map((_, i) => {
            const [row, column] = [outer[Math.floor(i / axis.stops)]!, positionAt(axis, i % axis.stops, tap)];
            return row < 0 || column < 0 ? -1 : row * axis.length + column;
          }),
        ),
      ),
    [Int32Array.of(0)],
  );
}

/** Lists of equal length, end to end. */
export function joined(lists: readonly Int32Array[]): Int32Array {
  const all = new Int32Array(lists.length * lists[0]!.length);
  lists.forEach((list, i) => all.set(list, i * list.length));
  return all;
}

/**
 * `[rows, channels, ...lengths]` as `[channels, positions, rows]`. With the rows last, picking a position copies a
 * run of numbers, and a whole batch is one matrix. Between two such layers nothing is moved.
 */
export function rowsLast(x: Value): Value {
  return x
    .permute([...range(x.shape.length).slice(1), 0])
    .laidOut()
    .reshape([x.shape[1]!, -1, x.shape[0]!]);
}

/** The reverse of `rowsLast`. */
export function rowsFirst(x: Value, lengths: Shape): Value {
  return x.reshape([x.shape[0]!, ...lengths, x.shape[2]!]).permute([-1, ...range(lengths.length + 1)]);
}
