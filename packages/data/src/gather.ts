import { sizeOf, type Shape, type Tensor } from '#core';

type Values = Float32Array | Float64Array | Int32Array | Uint8Array;

/** From about this many bytes a row, making a view for a block copy beats a loop. */
const WIDE_BYTES = 512;

/** The rows of `source` at `positions`, each of `width` values, at the start of `memory` if that is given. */
export function gather<T extends Values>(source: T, width: number, positions: Uint32Array, memory?: ArrayBuffer): T {
  const rowBytes = width * source.BYTES_PER_ELEMENT;
  const bytes = positions.length * rowBytes;
  const View = source.constructor as new (memory: ArrayBuffer, offset: number, length: number) => T;
  const target = new View(memory ?? new ArrayBuffer(bytes), 0, positions.length * width);
  const fitsWords = (size: number): boolean =>
    rowBytes < WIDE_BYTES && rowBytes % size === 0 && source.byteOffset % size === 0;
  const { buffer, byteOffset, byteLength } = source;
  if (fitsWords(8)) {
    copyLongs(
      new BigInt64Array(buffer, byteOffset, byteLength / 8),
      new BigInt64Array(target.buffer, 0, bytes / 8),
      rowBytes / 8,
      positions,
    );
  } else if (fitsWords(4)) {
    copyWords(
      new Int32Array(buffer, byteOffset, byteLength / 4),
      new Int32Array(target.buffer, 0, bytes / 4),
      rowBytes / 4,
      positions,
    );
  } else {
    for (const [i, position] of positions.entries())
      target.set(source.subarray(position * width, (position + 1) * width), i * width);
  }
  return target;
}

// The same loop twice: the engine compiles it well only if it sees one kind of array.
function copyLongs(source: BigInt64Array, target: BigInt64Array, width: number, positions: Uint32Array): void {
  for (let i = 0, to = 0; i < positions.length; i++) {
    for (let from = positions[i]! * width, end = from + width; from < end; from++) target[to++] = source[from]!;
  }
}

function copyWords(source: Int32Array, target: Int32Array, width: number, positions: Uint32Array): void {
  for (let i = 0, to = 0; i < positions.length; i++) {
    for (let from = positions[i]! * width, end = from + width; from < end; from++) target[to++] = source[from]!;
  }
}

export function gatherRows<T extends Tensor<'float32' | 'int32' | 'uint8'>>(
  all: T,
  positions: Uint32Array,
  memory?: ArrayBuffer,
): T {
  const rowShape: Shape = all.shape.slice(1);
  const data = gather(all.data, sizeOf(rowShape), positions, memory);
  return { dtype: all.dtype, shape: [positions.length, ...rowShape], data } as unknown as T;
}
