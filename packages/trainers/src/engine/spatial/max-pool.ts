import { floatTensor, sameShape } from '#core';
import { concat, kernel } from '../graph/functions.js';
import { product } from '../graph/matmul.js';
import type { Node } from '../graph/node.js';
import { holdsRows, range } from '../graph/shapes.js';
import { Value } from '../graph/value.js';
import { Convolution } from './convolve.js';
import { recipeOf, type Recipe } from './convolved.js';
import {
  countOf,
  joined,
  paddingAfter,
  positionsOf,
  rowsFirst,
  rowsLast,
  windowAttributes,
  type Sweep,
} from './window.js';

/** Inputs times outputs. */
const MOST_FUSED_FILTERS = 256;

/**
 * The largest value in each window. On a tie the gradient goes to the first, as in PyTorch.
 * A ReLU or a bias before the pool commutes with it, and has fewer numbers to work on afterwards.
 */
export function maxPool(x: Value, sweeps: readonly Sweep[]): Value {
  if (holdsRows(x.shape[0]!)) return standardMaxPool(x, sweeps);
  const skipped: Node[] = [x.node];
  while (['Mark', 'Relu'].includes(skipped.at(-1)!.op)) skipped.push(skipped.at(-1)!.inputs[0]!);
  const source = new Value(x.graph, skipped.at(-1)!, x.layout);
  const recipe = recipeOf(source.node);
  const fuses = recipe && sameShape(recipe.result.layout, x.layout) && paysToFuse(recipe, sweeps);
  const largest = fuses ? pooledConvolution(recipe, sweeps) : pooled(source, sweeps);
  const fast = skipped.some(({ op }) => op === 'Relu') ? largest.relu() : largest;
  const ways = [fast.node, pooled(x, sweeps).stored(fast.layout)];
  return new Value(x.graph, x.graph.node('Shortcut', { skipped }, ways, fast.node), fast.layout);
}

function largestOf(candidates: readonly Value[]): Value {
  return candidates.reduce((largest, next) => largest.maximum(next));
}

function pooled(x: Value, sweeps: readonly Sweep[]): Value {
  const taps = positionsOf(sweeps);
  const stops = taps[0]!.length;
  const all = rowsLast(x).take(1, joined(taps), -Infinity);
  return rowsFirst(
    largestOf(taps.map((_, i) => all.slice(1, i * stops, (i + 1) * stops))),
    sweeps.map((axis) => axis.stops),
  );
}

/** A convolution's window, widened to cover all of its stops that one window of the pool reads. */
function widened(convolution: readonly Sweep[], pool: readonly Sweep[]): Sweep[] {
  return convolution.map((axis, i) => ({
    ...axis,
    taps: axis.taps + pool[i]!.taps - 1,
    stride: pool[i]!.stride,
    stops: pool[i]!.stops,
  }));
}

/** With few channels, gathering windows costs more than multiplying, even by the zeros that widening adds. */
function paysToFuse({ sweeps, weight }: Recipe, pool: readonly Sweep[]): boolean {
  return (
    sweeps.every((axis) => axis.stride === 1 && axis.dilation === 1) &&
    pool.every(
      (axis) => axis.dilation === 1 && axis.before === 0 && paddingAfter(axis) === 0 && axis.stride >= axis.taps,
    ) &&
    countOf(widened(sweeps, pool), 'taps') <= 2 * countOf(sweeps, 'taps') &&
    weight.shape[0]! * weight.shape[1]! <= MOST_FUSED_FILTERS
  );
}

/**
 * One strided convolution with a shifted copy of the filters for each tap of the pool. It gathers a third as much,
 * and each block is pooled while it is in the cache.
 */
function pooledConvolution({ sweeps, x, weight, bias }: Recipe, pool: readonly Sweep[]): Value {
  const wide = widened(sweeps, pool);
  const shifts = positionsOf(
    sweeps.map((axis, i) => ({ ...axis, length: wide[i]!.taps, stops: pool[i]!.taps, before: 0 })),
  );
  const [outputs, wideTaps] = [weight.shape[0]!, countOf(wide, 'taps')];
  // The runtime gathers single numbers so slowly that a product with zeros and ones moves them sooner.
  const copies = range(countOf(pool, 'taps')).map((shift) => {
    const moves = new Float32Array(shifts.length * wideTaps);
    shifts.forEach((places, tap) => (moves[tap * wideTaps + places[shift]!] = 1));
    const mover = x.graph.constant(floatTensor(moves, [shifts.length, wideTaps]));
    return product(weight.reshape([-1, shifts.length]), mover).reshape([outputs, -1, wideTaps]);
  });
  const blocks = new Convolution(wide, 1).forwardInBlocks(x, concat(copies, 0));
  const largest = blocks.map((block) =>
    largestOf(copies.map((_, i) => block.slice(0, i * outputs, (i + 1) * outputs))),
  );
  return rowsFirst(
    concat(largest, 1).reshape([outputs, -1, x.shape[2]!]),
    pool.map((axis) => axis.stops),
  ).add(bias);
}

function standardMaxPool(x: Value, sweeps: readonly Sweep[]): Value {
  // The runtime refuses padding as long as the kernel, which dilation with ceil_mode can need at the end.
  const inside = sweeps.map((axis) => (paddingAfter(axis) < axis.taps ? paddingAfter(axis) : 0));
  const padded = sweeps.reduce((value, axis, i) => value.pad(i + 2, 0, paddingAfter(axis) - inside[i]!, -Infinity), x);
  const shape = [...x.shape.slice(0, 2), ...sweeps.map((axis) => axis.stops)];
  return kernel({ type: 'MaxPool', attributes: windowAttributes(sweeps, inside) }, [padded], { shape });
}
