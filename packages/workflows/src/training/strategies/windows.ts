import { setImmediate as nextTurn } from 'node:timers/promises';
import { sizeOf, type TensorSpec } from '#core';
import type { SingleUpdate } from './strategy.js';

/** Over all parties together: 2 MiB. */
const VALUES_AT_ONCE = 1 << 18;

/** The same run of a tensor's values from each party. It is overwritten by the next. */
export interface Window {
  readonly from: number;
  readonly byParty: readonly Float64Array[];
}

/** Goes through a tensor in memory that does not grow with it or with the parties, and lets the event loop turn. */
export async function* windowsOf(
  singles: readonly SingleUpdate[],
  { name, shape }: TensorSpec,
): AsyncGenerator<Window> {
  const size = sizeOf(shape);
  const width = Math.min(size, Math.ceil(VALUES_AT_ONCE / singles.length));
  const block = new Float64Array(width * singles.length);
  for (let from = 0; from < size; from += width) {
    const length = Math.min(width, size - from);
    const byParty = singles.map((single, party) => {
      const values = block.subarray(party * width, party * width + length);
      const { dtype, data } = single.read(name, from, from + length);
      values.set(dtype === 'int64' ? Array.from(data, Number) : data);
      return values;
    });
    yield { from, byParty };
    await nextTurn();
  }
}
