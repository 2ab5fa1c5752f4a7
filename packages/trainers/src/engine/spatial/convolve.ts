import { putBack } from '../graph/derivatives.js';
import { concat, kernel, withGradient } from '../graph/functions.js';
import { product } from '../graph/matmul.js';
import { range } from '../graph/shapes.js';
import type { Value } from '../graph/value.js';
import { countOf, paddingAfter, positionsOf, type Sweep } from './window.js';

const E = (k: string, d: number) => Number(process.env[k] ?? d);
/** The windows are gathered in blocks of about this many numbers, which stay in the processor's cache. */
const BLOCK_VALUES = E('BV', 2 ** 16);
/** Matrix products slow down when a side is shorter than this. */
const SHORTEST_SIDE = E('SS', 128);
const MOST_BLOCKS = 256;

/**
 * A convolution as matrix products, on values that have their rows last: `[channels, positions, rows]`. The runtime's
 * own Conv is slow when its weights are inputs, and has no gradient. Weights are `[outputs, inputs / groups, taps]`.
 */
export class Convolution {
  readonly #positions: readonly Int32Array[];

  constructor(
    private readonly sweeps: readonly Sweep[],
    private readonly groups: number,
  ) {
    this.#positions = positionsOf(sweeps);
  }

  forward(x: Value, weight: Value): Value {
    return withGradient(this.#gather(x, weight), [
      [x, (g) => this.#scatter(g, weight)],
      [weight, (g) => this.#weightGradient(x, g)],
    ]);
  }

  /** The transposed convolution, which goes from stops back to positions. */
  transposed(y: Value, weight: Value): Value {
    return withGradient(this.#scatter(y, weight), [
      [y, (g) => this.#gather(g, weight)],
      [weight, (g) => this.#weightGradient(g, y)],
    ]);
  }

  #gather(x: Value, weight: Value): Value {
    const filters = this.#matrix(weight.reshape([weight.shape[0]!, -1]));
    const parts = this.#blocks(x).map((block) => product(filters, this.#windows(x, block, 0)));
    return concat(parts, -1).reshape([weight.shape[0]!, -1, x.shape[2]!]);
  }

  #weightGradient(x: Value, g: Value): Value {
    const rows = x.shape[2]!;
    const flat = this.#matrix(g.reshape([g.shape[0]!, -1]));
    const blocks = this.#blocks(x);
    let total: Value | undefined;
    for (const block of blocks) {
      // Gathering a block again is faster than keeping them all, and bounds memory.
      const windows = this.#windows(x, block, blocks.length > E('KEEP', 1) ? 1 : 0);
      const part = product(flat.slice(-1, block[0] * rows, block[1] * rows), windows.transpose());
      total = total?.add(part) ?? part;
    }
    return total!.reshape([g.shape[0]!, -1, this.#positions.length]);
  }

  #scatter(g: Value, weight: Value): Value {
    const [outputs, inputs, taps] = weight.shape as [number, number, number];
    const flat = this.#matrix(g.reshape([outputs, -1]));
    const filters = this.#matrix(weight.reshape([outputs, -1]))
      .transpose()
      .laidOut();
    const step = this.groups > 1 ? inputs : Math.ceil(E('SC', 48) / taps);
    const parts = range(Math.ceil(inputs / step)).map((i) => {
      const windows = product(filters.slice(-2, i * step * taps, Math.min(inputs, (i + 1) * step) * taps), flat);
      return this.#fold(windows.reshape([-1, taps * g.shape[1]!, g.shape[2]!]));
    });
    return concat(parts, 0);
  }

  /** Adds windows `[channels, taps x stops, rows]` onto the positions that they cover. */
  #fold(windows: Value): Value {
    const [channels, , rows] = windows.shape as [number, number, number];
    const length = countOf(this.sweeps, 'length');
    const across = this.sweeps.at(-1)!;
    if (across.stride > 1) return putBack(windows, 1, joined(this.#positions), length);
    // To Col2Im the rows are part of the last axis, whose taps then lie that many times further apart.
    const [down = { length: 1, stops: 1, taps: 1, stride: 1, dilation: 1, before: 0 }] = this.sweeps.slice(0, -1);
    const integers = (...list: number[]): Value =>
      windows.graph.constant({ dtype: 'int64', shape: [2], data: BigInt64Array.from(list, BigInt) });
    const attributes = {
      dilations: [down.dilation, across.dilation * rows],
      strides: [down.stride, 1],
      pads: [down.before, across.before * rows, paddingAfter(down), paddingAfter(across) * rows],
    };
    const columns = windows.reshape([1, channels * this.#positions.length, -1]);
    const inputs = [columns, integers(down.length, across.length * rows), integers(down.taps, across.taps)] as const;
    return kernel({ type: 'Col2Im', attributes }, inputs, {
      shape: [1, channels, down.length, across.length * rows],
    }).reshape([channels, length, rows]);
  }

  /** Ranges of stops. */
  #blocks(x: Value): (readonly [number, number])[] {
    const [channels, , rows] = x.shape as [number, number, number];
    const stops = countOf(this.sweeps, 'stops');
    const fitting = BLOCK_VALUES / (channels * this.#positions.length * rows);
    const size = Math.ceil(Math.max(fitting, SHORTEST_SIDE / rows, stops / MOST_BLOCKS));
    return range(Math.ceil(stops / size)).map((i) => [i * size, Math.min(stops, (i + 1) * size)]);
  }

  /** The matrix whose columns are the windows at some stops. */
  #windows(x: Value, [first, end]: readonly [number, number], copy: number): Value {
    const positions = joined(this.#positions.map((tap) => tap.subarray(first, end)));
    const taken = x.apply('Take', { axis: 1, positions, fill: 0, copy }, x.shape.with(1, positions.length));
    return this.#matrix(taken.reshape([x.shape[0]! * this.#positions.length, -1]));
  }

  /** A matrix as one for each group. */
  #matrix(whole: Value): Value {
    return this.groups === 1 ? whole : whole.reshape([this.groups, -1, whole.shape[1]!]);
  }
}

function joined(lists: readonly Int32Array[]): Int32Array {
  const all = new Int32Array(lists.length * lists[0]!.length);
  lists.forEach((list, i) => all.set(list, i * list.length));
  return all;
}
