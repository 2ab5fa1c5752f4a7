import { sizeOf, type Shape, type Tensor } from '#core';

type Values = Float32Array | Float64Array | Int32Array | Uint8Array;

/** From about this many values a row, a view and a block copy beat a loop. */
const WIDE = 24;

/** The rows of `source` at `positions`, each of `width` values. */
export function gather<T extends Values>(source: T, width: number, positions: Uint32Array): T {
  const target = new (source.constructor as new (length: number) => T)(positions.length * width);
  if (width >= WIDE) {
    for (let i = 0; i < positions.length; i++) {
      const from = positions[i]! * width;
      target.set(source.subarray(from, from + width), i * width);
    }
    return target;
  }
  for (let i = 0, to = 0; i < positions.length; i++) {
    for (let from = positions[i]! * width, end = from + width; from < end; from++) target[to++] = source[from]!;
  }
  return target;
}

export function gatherRows<T extends Tensor<'float32' | 'int32' | 'uint8'>>(all: T, positions: Uint32Array): T {
  const rowShape: Shape = all.shape.slice(1);
  const data = gather(all.data, sizeOf(rowShape), positions);
  return { dtype: all.dtype, shape: [positions.length, ...rowShape], data } as unknown as T;
}
