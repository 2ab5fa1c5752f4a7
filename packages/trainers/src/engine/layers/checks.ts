import { misfit, showShape } from '../graph/shapes.js';
import type { Value } from '../graph/value.js';
import type { Initial } from './plugin.js';

/** Checks that the input has the rows first, then one axis for each name. */
export function expectAxes(x: Value, rowAxis: number, ...forms: readonly (readonly string[])[]): void {
  if (rowAxis === 0 && forms.some((names) => names.length + 1 === x.shape.length)) return;
  const wanted = forms.map((names) => `[${['rows', ...names].join(', ')}]`).join(' or ');
  throw misfit(`it takes ${wanted}, but its input is ${showShape(x.shape)}. Put a Reshape or Flatten before it.`);
}

/** The length of an axis of the input, checked against the argument `key` if the job gives one. */
export function inputSize(x: Value, axis: number, key: string, given: number | undefined): number {
  const size = x.shape.at(axis)!;
  if (given === undefined || given === size) return size;
  throw misfit(`${key} is ${given}, but its input is ${showShape(x.shape)}. Set it to ${size}, or leave it out.`);
}

/** A vector with one number for each channel, shaped to broadcast along axis 1 of `x`. */
export function perChannel(vector: Value, x: Value): Value {
  return vector.reshape(x.shape.map((_, axis) => (axis === 1 ? -1 : 1)));
}

/** PyTorch's default for the weights and biases of dense, convolutional and recurrent layers. */
export function uniformByFanIn(fanIn: number): Initial {
  const bound = 1 / Math.sqrt(fanIn);
  return (random) => random.uniform(-bound, bound);
}
