import { sizeOf, type Shape } from '#core';
import { dataError } from '../bytes.js';
import { tidy } from '../names.js';
import { wrongLength, type StoredArray } from './header.js';

export type Values = Uint8Array | Float32Array | Float64Array;

const VIEWS: Record<string, new (buffer: ArrayBuffer) => ArrayLike<number | bigint>> = {
  b1: Uint8Array,
  i1: Int8Array,
  i2: Int16Array,
  u2: Uint16Array,
  i4: Int32Array,
  u4: Uint32Array,
  i8: BigInt64Array,
  u8: BigUint64Array,
};

export function holdsText({ kind }: StoredArray): boolean {
  return kind === 'U' || kind === 'S';
}

/**
 * The rows at these ascending positions, or all rows, in row-major order. Unsigned bytes stay bytes, and other types
 * become the smallest float that holds them.
 */
export async function readNumbers(array: StoredArray, positions?: Uint32Array): Promise<Values> {
  if (holdsText(array)) throw dataError(`${array.name} holds text. Save it as numbers.`);
  const bytes = await readBytes(array, positions);
  const values = decode(array, array.bigEndian ? swapped(bytes, array.itemBytes) : bytes);
  if (!array.columnMajor) return values;
  const shape = [positions?.length ?? array.shape[0]!, ...array.shape.slice(1)];
  return transposed(values, shape.toReversed(), [...shape.keys()].reverse());
}

export async function readTexts(array: StoredArray): Promise<string[]> {
  const { itemBytes, kind, bigEndian, name } = array;
  const bytes = await readBytes(array);
  const points = kind === 'U' ? new Uint32Array((bigEndian ? bytes.swap32() : bytes).buffer) : undefined;
  if (points?.some((point) => point > 0x10ffff)) throw dataError(`${name} holds damaged text. Save it again.`);
  return Array.from({ length: bytes.length / itemBytes }, (_, row) => {
    const [start, end] = [row * itemBytes, (row + 1) * itemBytes];
    return tidy(
      points ? String.fromCodePoint(...points.subarray(start / 4, end / 4)) : bytes.toString('utf8', start, end),
    );
  });
}

/** Streams through the file and keeps only the wanted rows, so that a party's share is all that it ever holds. */
async function readBytes(array: StoredArray, positions?: Uint32Array): Promise<Buffer<ArrayBuffer>> {
  const { shape, itemBytes, offset, columnMajor } = array;
  const [rows, all] = [shape[0]!, sizeOf(shape) * itemBytes];
  // The wanted bytes lie in runs: the whole array, one row each, or in column-major order one value each.
  const runBytes = !positions ? all : columnMajor ? itemBytes : all / rows;
  const startOf = (run: number) =>
    offset +
    (positions ? Math.floor(run / positions.length) * rows + positions[run % positions.length]! : 0) * runBytes;
  const bytes = Buffer.from(new ArrayBuffer((all / rows) * (positions?.length ?? rows)));
  let [passed, filled] = [0, 0];
  for await (const chunk of array.chunks()) {
    while (filled < bytes.length) {
      const done = filled % runBytes;
      const from = startOf((filled - done) / runBytes) + done - passed;
      if (from >= chunk.length) break;
      filled += chunk.copy(bytes, filled, from, Math.min(from + runBytes - done, chunk.length));
    }
    passed += chunk.length;
    if (passed > offset + all) break;
  }
  if (passed !== offset + all) throw wrongLength(array.name, shape);
  return bytes;
}

function swapped(bytes: Buffer<ArrayBuffer>, itemBytes: number): Buffer<ArrayBuffer> {
  return itemBytes === 2 ? bytes.swap16() : itemBytes === 4 ? bytes.swap32() : itemBytes === 8 ? bytes.swap64() : bytes;
}

function decode({ kind, itemBytes }: StoredArray, { buffer }: Buffer<ArrayBuffer>): Values {
  const type = `${kind}${itemBytes}`;
  if (type === 'u1') return new Uint8Array(buffer);
  if (type === 'f2') return Float32Array.from(new Uint16Array(buffer), halfFloat);
  if (kind === 'f') return itemBytes === 4 ? new Float32Array(buffer) : new Float64Array(buffer);
  const whole = new VIEWS[type]!(buffer);
  const values = itemBytes < 4 ? new Float32Array(whole.length) : new Float64Array(whole.length);
  for (let i = 0; i < whole.length; i++) values[i] = Number(whole[i]);
  return values;
}

function halfFloat(bits: number): number {
  const [sign, exponent, fraction] = [bits >> 15 ? -1 : 1, (bits >> 10) & 31, (bits & 1023) / 1024];
  if (exponent === 31) return fraction === 0 ? sign * Infinity : NaN;
  return sign * (exponent === 0 ? fraction * 2 ** -14 : (1 + fraction) * 2 ** (exponent - 15));
}

/** Like NumPy's `transpose`: axis i of the result is axis `order[i]` of `values`. */
export function transposed(values: Values, shape: Shape, order: readonly number[]): Values {
  const result = new (values.constructor as new (length: number) => Values)(values.length);
  const strides = order.map((axis) => sizeOf(shape.slice(axis + 1)));
  let to = 0;
  const copy = (depth: number, from: number): void => {
    const [length, stride] = [shape[order[depth]!]!, strides[depth]!];
    if (depth < order.length - 1) for (let i = 0; i < length; i++) copy(depth + 1, from + i * stride);
    else for (let i = 0; i < length; i++) result[to++] = values[from + i * stride]!;
  };
  copy(0, 0);
  return result;
}
