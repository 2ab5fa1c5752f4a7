import { setImmediate } from 'node:timers/promises';
import { sizeOf, zeros, type Tensor, type TensorSpec } from '#core';
import { WINDOW_BYTES } from './upload-store.js';

export const WINDOW_VALUES = WINDOW_BYTES / Float64Array.BYTES_PER_ELEMENT;
/** After this many additions the event loop gets a turn, for heartbeats. */
const VALUES_PER_TURN = 1 << 24;

export interface Term {
  readonly factor: number;
  read(name: string, from: number, to: number): Tensor;
}

/** The sum of the terms times their factors, over `divisor`. It is taken in float64 and in the terms' order. */
export async function weightedSum(spec: TensorSpec, terms: readonly Term[], divisor = 1): Promise<Tensor> {
  const result = zeros(spec.dtype, spec.shape);
  const size = sizeOf(spec.shape);
  const window = new Float64Array(Math.min(size, WINDOW_VALUES));
  let sinceTurn = 0;
  for (let from = 0; from < size; from += WINDOW_VALUES) {
    const sums = window.subarray(0, Math.min(WINDOW_VALUES, size - from)).fill(0);
    for (const term of terms) add(sums, term.read(spec.name, from, from + sums.length), term.factor);
    storeQuotients(result, from, sums, divisor);
    if ((sinceTurn += sums.length * terms.length) >= VALUES_PER_TURN) sinceTurn = await setImmediate(0);
  }
  return result;
}

function add(sums: Float64Array, values: Tensor, factor: number): void {
  if (values.dtype === 'float32') addFloats(sums, values.data, factor);
  else for (let i = 0; i < sums.length; i++) sums[i]! += factor * Number(values.data[i]);
}

// On its own, so that the engine compiles the loop for one kind of array.
function addFloats(sums: Float64Array, values: Float32Array, factor: number): void {
  for (let i = 0; i < sums.length; i++) sums[i]! += factor * values[i]!;
}

/** Divides `sums` in place, and writes them into `result`. Whole numbers stay whole. */
export function storeQuotients(result: Tensor, from: number, sums: Float64Array, divisor: number): void {
  for (let i = 0; i < sums.length; i++) sums[i]! /= divisor;
  if (result.dtype === 'float32' || result.dtype === 'float64') result.data.set(sums, from);
  else if (result.dtype === 'int64')
    result.data.set(
      BigInt64Array.from(sums, (sum) => BigInt(Math.round(sum))),
      from,
    );
  else result.data.set(sums.map(Math.round), from);
}
