import { floatTensor, sameShape } from '#core';
import { concat, kernel, withGradient } from '../graph/functions.js';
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
/** With more, as in a second layer, the zeros cost more than they save: the input's gradient is multiplied by them too. */
const MOST_FUSED_INPUTS = 4;
/** With more, gathering the windows once for each tap of the pool costs less than multiplying by zeros. */
const MOST_OUTPUTS_AN_INPUT = 16;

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
    weight.shape[1]! <= MOST_FUSED_INPUTS &&
    weight.shape[0]! * weight.shape[1]! <= MOST_FUSED_FILTERS
  );
}

/** Pools each block of the convolution's result while it is in the cache. */
function pooledConvolution(recipe: Recipe, pool: readonly Sweep[]): Value {
  const { x, weight, bias } = recipe;
  const [outputs, inputs] = weight.shape as [number, number];
  const blocks = (outputs > inputs * MOST_OUTPUTS_AN_INPUT ? byShiftedWindows : byShiftedFilters)(recipe, pool);
  const largest = blocks.map((candidates) => candidates.reduce(largerFinite));
  return rowsFirst(
    concat(largest, 1).reshape([outputs, -1, x.shape[2]!]),
    pool.map((axis) => axis.stops),
  ).add(bias);
}

/** The runtime subtracts and clips faster than it compares, but two infinities have no difference. */
function largerFinite(first: Value, second: Value): Value {
  const secondsShare = (g: Value): Value => g.mul(second.sub(first).greater(0));
  return withGradient(first.maximum(second), [
    [first, (g) => g.sub(secondsShare(g))],
    [second, secondsShare],
  ]);
}

/** For each block, the results at each tap of the pool, from one strided convolution for each of them. */
function byShiftedWindows({ sweeps, x, weight }: Recipe, pool: readonly Sweep[]): Value[][] {
  const shifted = sweeps.reduce<Sweep[][]>(
    (outer, axis, i) => {
      const { taps, stride, stops } = pool[i]!;
      return outer.flatMap((axes) =>
        range(taps).map((shift) => [...axes, { ...axis, stride, stops, before: axis.before - shift }]),
      );
    },
    [[]],
  );
  const results = shifted.map((axes) => new Convolution(axes, 1).forwardInBlocks(x, weight));
  return results[0]!.map((_, block) => results.map((blocks) => blocks[block]!));
}

/** The same from one convolution with a shifted copy of the filters for each tap, which gathers a third as much. */
function byShiftedFilters({ sweeps, x, weight }: Recipe, pool: readonly Sweep[]): Value[][] {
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
  return new Convolution(wide, 1)
    .forwardInBlocks(x, concat(copies, 0))
    .map((block) => copies.map((_, i) => block.slice(0, i * outputs, (i + 1) * outputs)));
}

function standardMaxPool(x: Value, sweeps: readonly Sweep[]): Value {
  // The runtime refuses padding as long as the kernel, which dilation with ceil_mode can need at the end.
  const inside = sweeps.map((axis) => (paddingAfter(axis) < axis.taps ? paddingAfter(axis) : 0));
  const padded = sweeps.reduce((value, axis, i) => value.pad(i + 2, 0, paddingAfter(axis) - inside[i]!, -Infinity), x);
  const shape = [...x.shape.slice(0, 2), ...sweeps.map((axis) => axis.stops)];
  return kernel({ type: 'MaxPool', attributes: windowAttributes(sweeps, inside) }, [padded], { shape });
}
