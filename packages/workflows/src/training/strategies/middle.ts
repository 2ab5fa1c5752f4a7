import { zeros, type Tensor, type Tensors, type TensorSpec } from '#core';
import { storeQuotients } from '#server';
import type { SingleUpdate } from './strategy.js';
import { windowsOf } from './windows.js';

/**
 * For each value of each tensor: the mean over the parties, without the `cut` lowest and the `cut`
 * highest. By default one or two are left, which is the median. Counters are rounded.
 */
export async function meanOfMiddle(
  singles: readonly SingleUpdate[],
  tensors: readonly TensorSpec[],
  cut = Infinity,
): Promise<Tensors> {
  const dropped = Math.min(cut, (singles.length - 1) >> 1);
  const merged = new Map<string, Tensor>();
  for (const spec of tensors) {
    const result = zeros(spec.dtype, spec.shape);
    for await (const { from, byParty } of windowsOf(singles, spec)) {
      storeQuotients(result, from, sumsOfMiddle(byParty, dropped), singles.length - 2 * dropped);
    }
    merged.set(spec.name, result);
  }
  return merged;
}

function sumsOfMiddle(byParty: readonly Float64Array[], cut: number): Float64Array {
  const sums = new Float64Array(byParty[0]!.length);
  const column = new Float64Array(byParty.length);
  const last = column.length - 1 - cut;
  for (let i = 0; i < sums.length; i++) {
    for (let party = 0; party < column.length; party++) column[party] = byParty[party]![i]!;
    if (cut > 0) select(column, 0, cut);
    if (cut > 0 && last > cut) select(column, cut + 1, last);
    let sum = 0;
    for (let rank = cut; rank <= last; rank++) sum += column[rank]!;
    sums[i] = sum;
  }
  return sums;
}

/** Quickselect over the values from `low` on: afterwards none before `rank` is larger, and none after it smaller. */
function select(values: Float64Array, low: number, rank: number): void {
  for (let high = values.length - 1; low < high;) {
    const pivot = values[rank]!;
    let left = low;
    let right = high;
    while (left <= right) {
      while (values[left]! < pivot) left++;
      while (values[right]! > pivot) right--;
      if (left > right) break;
      const held = values[left]!;
      values[left++] = values[right]!;
      values[right--] = held;
    }
    if (right < rank) low = left;
    if (left > rank) high = right;
  }
}
