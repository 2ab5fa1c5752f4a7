import type { Node } from '../graph/node.js';
import type { Value } from '../graph/value.js';
import { Convolution } from './convolve.js';
import { rowsFirst, rowsLast, type Sweep } from './window.js';
import { suitsWinograd, winograd } from './winograd.js';

/** How a convolution's result was made, so that a pool behind it can take it over. */
export interface Recipe {
  readonly result: Value;
  readonly sweeps: readonly Sweep[];
  /** With its rows last. */
  readonly x: Value;
  /** `[outputs, inputs, taps]`. */
  readonly weight: Value;
  /** Shaped to broadcast against the result. */
  readonly bias: Value | 0;
}

const RECIPES = new WeakMap<Node, Recipe>();

export function recipeOf(node: Node): Recipe | undefined {
  return RECIPES.get(node);
}

/** A convolution of `[rows, channels, ...lengths]` that can be differentiated, by the fastest way for its shapes. */
export function convolve(
  input: Value,
  filters: Value,
  o: { sweeps: readonly Sweep[]; groups: number; bias: Value | 0 },
): Value {
  const { sweeps, bias } = o;
  const x = rowsLast(input);
  const weight = filters.reshape([...filters.shape.slice(0, 2), -1]);
  const finish = (y: Value): Value =>
    rowsFirst(
      y,
      sweeps.map((axis) => axis.stops),
    ).add(bias);
  if (suitsWinograd(x, weight, sweeps)) return finish(winograd(x, weight, sweeps));
  const result = finish(new Convolution(sweeps, o.groups).forward(x, weight));
  if (o.groups === 1) RECIPES.set(result.node, { result, sweeps, x, weight, bias });
  return result;
}
