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
function npyParts(array: NpzArray): [header: Uint8Array, values: Uint8Array] {
  if ('dtype' in array) return [npyHeader(TYPES[array.dtype], array.shape), bytesOf(array)];
  const texts = array.map((text) => Array.from(text, (character) => character.codePointAt(0)!));
  const width = texts.reduce((widest, { length }) => Math.max(widest, length), 1);
  const codes = new Uint32Array(width * texts.length);
  texts.forEach((text, i) => codes.set(text, i * width));
  return [npyHeader(`<U${width}`, [texts.length]), new Uint8Array(codes.buffer)];
}

/** The first day that zip has, in local time as zip counts it, so that the same arrays make the same file. */
const NO_DATE = new Date(1980, 0, 1);

/** The pieces of a file that `numpy.load` opens. The arrays' numbers are among them, not copied. */
export async function encodeNpz(arrays: ReadonlyMap<string, NpzArray>): Promise<Uint8Array[]> {
  const { Zip, ZipPassThrough } = await import('fflate');
  const pieces: Uint8Array[] = [];
  const zip = new Zip((error, piece) => {
    if (error) throw error;
    pieces.push(piece);
  });
  for (const [key, array] of arrays) {
    const [header, values] = npyParts(array);
    const entry = new ZipPassThrough(`${key}.npy`);
    entry.mtime = NO_DATE;
    zip.add(entry);
    entry.push(header);
    entry.push(values, true);
  }
  zip.end();
  return pieces;
}

export function lengthOf(pieces: readonly Uint8Array[]): number {
  return pieces.reduce((total, { length }) => total + length, 0);
}
