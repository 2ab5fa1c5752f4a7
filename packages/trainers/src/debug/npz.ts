import { crc32 } from 'node:zlib';
import { bytesOf, type DataType, type Shape, type Tensor } from '#core';

/** An array of a `.npz` file: numbers, or a list of texts. */
export type NpzArray = Tensor | readonly string[];

/** Without ZIP64, sizes and offsets have 32 bits. */
export const LARGEST_NPZ_BYTES = 2 ** 32 - 2 ** 24;

const TYPES: Record<DataType, string> = { float32: '<f4', float64: '<f8', int32: '<i4', int64: '<i8', uint8: '|u1' };

/** NumPy's format, version 1.0. The numbers start at a multiple of 64. */
function npyHeader(type: string, shape: Shape): Buffer {
  const lengths = shape.map((length) => `${length},`).join(' ');
  const text = `{'descr': '${type}', 'fortran_order': False, 'shape': (${lengths}), }`;
  const length = Math.ceil((text.length + 11) / 64) * 64 - 10;
  const header = Buffer.from(`\x93NUMPY\x01\x00\x00\x00${text.padEnd(length - 1)}\n`, 'latin1');
  header.writeUInt16LE(length, 8);
  return header;
}

/** Texts are padded code points, which load without pickle. */
function npyParts(array: NpzArray): Uint8Array[] {
  if ('dtype' in array) return [npyHeader(TYPES[array.dtype], array.shape), bytesOf(array)];
  const texts = array.map((text) => Array.from(text, (character) => character.codePointAt(0)!));
  const width = texts.reduce((widest, { length }) => Math.max(widest, length), 1);
  const codes = new Uint32Array(width * texts.length);
  texts.forEach((text, i) => codes.set(text, i * width));
  return [npyHeader(`<U${width}`, [texts.length]), new Uint8Array(codes.buffer)];
}

/** Little-endian numbers, each given with its length in bytes. */
function fields(...numbers: readonly (readonly [bytes: 2 | 4, value: number])[]): Buffer {
  const buffer = Buffer.alloc(numbers.reduce((total, [bytes]) => total + bytes, 0));
  numbers.reduce((offset, [bytes, value]) => buffer.writeUIntLE(value, offset, bytes), 0);
  return buffer;
}

const ZIP_VERSION = [2, 20] as const;
const NAMES_IN_UTF8 = [2, 1 << 11] as const;
const UNCOMPRESSED = [2, 0] as const;
/** 1 January 1980, so that the same arrays make the same file. */
const NO_DATE = [4, 0x21 << 16] as const;

/** The pieces of a file that `numpy.load` opens. */
export function encodeNpz(arrays: ReadonlyMap<string, NpzArray>): Uint8Array[] {
  const [entries, directory]: [Uint8Array[], Uint8Array[]] = [[], []];
  for (const [key, array] of arrays) {
    const [name, parts] = [Buffer.from(`${key}.npy`), npyParts(array)];
    const [size, checksum] = [lengthOf(parts), parts.reduce((crc, part) => crc32(part, crc), 0)];
    const facts = fields(
      ZIP_VERSION,
      NAMES_IN_UTF8,
      UNCOMPRESSED,
      NO_DATE,
      [4, checksum],
      [4, size],
      [4, size],
      [2, name.length],
      [2, 0],
    );
    directory.push(fields([4, 0x02014b50], ZIP_VERSION), facts, Buffer.alloc(10), fields([4, lengthOf(entries)]), name);
    entries.push(fields([4, 0x04034b50]), facts, name, ...parts);
  }
  const count = [2, arrays.size] as const;
  const end = fields([4, 0x06054b50], [4, 0], count, count, [4, lengthOf(directory)], [4, lengthOf(entries)], [2, 0]);
  return [...entries, ...directory, end];
}

export function lengthOf(pieces: readonly Uint8Array[]): number {
  return pieces.reduce((total, { length }) => total + length, 0);
}
