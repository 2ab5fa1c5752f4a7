import { sizeOf, type Shape } from '#core';
import { invalidJob } from '../errors.js';
import type { Value } from '../graph/graph.js';
import type { Attributes } from '../graph/node.js';
import { range } from '../graph/shapes.js';

/** How a window slides along one axis of a picture or sequence. */
export interface WindowAxis {
  /** The length of the axis. */
  readonly length: number;
  /** The number of output positions. */
  readonly outputLength: number;
  readonly taps: number;
  readonly stride: number;
  readonly dilation: number;
  /** The padding at the start. */
  readonly before: number;
}

type WindowAxisRequest = Omit<WindowAxis, 'outputLength'> & { readonly after: number; readonly ceil?: boolean };

export function windowAxis({ after, ceil = false, ...axis }: WindowAxisRequest): WindowAxis {
  const { length, stride, before } = axis;
  const room = (before + length + after - reachOf(axis)) / stride;
  let outputLength = (ceil ? Math.ceil(room) : Math.floor(room)) + 1;
  // A window may hang over the end, but must not start in the padding there.
  if (ceil && (outputLength - 1) * stride >= before + length) outputLength--;
  if (outputLength >= 1) return { ...axis, outputLength };
  throw invalidJob(
    `its window spans ${reachOf(axis)}, but the input is only ${before + length + after} long with its padding. Use a smaller kernel_size or more padding.`,
  );
}

export function reachOf({ taps, dilation }: Pick<WindowAxis, 'taps' | 'dilation'>): number {
  return (taps - 1) * dilation + 1;
}

/** How far the windows reach in all, from the start of the padding. */
export function coverOf(axis: WindowAxis): number {
  return (axis.outputLength - 1) * axis.stride + reachOf(axis);
}

/** The padding at the end that gives exactly `outputLength` outputs. */
export function paddingAfter(axis: WindowAxis): number {
  return Math.max(0, coverOf(axis) - axis.before - axis.length);
}

/** A window as ONNX's Conv and MaxPool take them, with this padding at the ends. */
export function windowAttributes(windowAxes: readonly WindowAxis[], after: readonly number[]): Attributes {
  return {
    kernel_shape: windowAxes.map((axis) => axis.taps),
    strides: windowAxes.map((axis) => axis.stride),
    dilations: windowAxes.map((axis) => axis.dilation),
    pads: [...windowAxes.map((axis) => axis.before), ...after],
  };
}

/** The position that a tap reads at an output position, or -1 in the padding. */
export function positionAt(axis: WindowAxis, output: number, tap: number): number {
  const position = output * axis.stride + tap * axis.dilation - axis.before;
  return position >= 0 && position < axis.length ? position : -1;
}

export function countOf(windowAxes: readonly WindowAxis[], what: 'length' | 'outputLength' | 'taps'): number {
  return sizeOf(windowAxes.map((axis) => axis[what]));
}

/** For each tap of the window, the position that it reads at each output position. All three count row-major over the axes. */
export function positionsOf(windowAxes: readonly WindowAxis[]): Int32Array[] {
  return windowAxes.reduce<Int32Array[]>(
    (outerTaps, axis) =>
      outerTaps.flatMap((outer) =>
        range(axis.taps).map((tap) =>
          new Int32Array(outer.length * axis.outputLength).map((_, i) => {
            const [row, column] = [
              outer[Math.floor(i / axis.outputLength)]!,
              positionAt(axis, i % axis.outputLength, tap),
            ];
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
