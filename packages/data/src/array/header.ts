import { formatShape, quote, sizeOf, type Shape } from '#core';
import { dataError, headOf, type Chunks } from '../bytes.js';
import { MAX_VALUES } from '../limits.js';

/** An array in a file, whose values have not been read yet. */
export interface StoredArray {
  /** What messages call it. */
  readonly name: string;
  readonly shape: Shape;
  /** NumPy's letter for the kind of value: b, i, u, f, S or U. */
  readonly kind: string;
  readonly itemBytes: number;
  readonly bigEndian: boolean;
  /** The first axis runs fastest, as in arrays that come from pandas. */
  readonly columnMajor: boolean;
  /** Where the values start. */
  readonly offset: number;
  readonly chunks: Chunks;
}

type Layout = Omit<StoredArray, 'name' | 'chunks'>;

const NPY_SIGNATURE = '\x93NUMPY';
const LONGEST_HEADER = 4096;
const MAX_AXES = 8;
const IDX_TYPES = new Map([
  [0x08, 'u1'],
  [0x09, 'i1'],
  [0x0b, 'i2'],
  [0x0c, 'i4'],
  [0x0d, 'f4'],
  [0x0e, 'f8'],
]);

/** Reads the header of an .npy or IDX array. The file cannot hold more than `mostBytes`. */
export async function openArray(name: string, chunks: Chunks, mostBytes: number): Promise<StoredArray> {
  const head = await headOf(chunks, LONGEST_HEADER);
  const layout = head.toString('latin1', 0, 6) === NPY_SIGNATURE ? npyLayout(name, head) : idxLayout(head);
  if (!layout) {
    throw dataError(
      `${name} is not a NumPy or IDX array, or its header is damaged. For a table, set dataset.name to table.`,
    );
  }
  const { shape, itemBytes, offset } = layout;
  const values = sizeOf(shape);
  if (values === 0 || shape.length === 0)
    throw dataError(`${name} has the shape ${formatShape(shape)}, so it has no rows.`);
  if (offset + values * itemBytes > mostBytes) throw wrongLength(name, shape);
  if (values > MAX_VALUES || shape.length > MAX_AXES) {
    throw dataError(`${name} has the shape ${formatShape(shape)}, which is too large. Use fewer rows or axes.`);
  }
  return { ...layout, name, chunks };
}

export function wrongLength(name: string, shape: Shape): Error {
  return dataError(
    `${name} is damaged or cut short: its length does not fit its shape ${formatShape(shape)}. Copy it again.`,
  );
}

function npyLayout(name: string, head: Buffer): Layout | undefined {
  if (head.length < 12) return undefined;
  const offset = head[6] === 1 ? 10 + head.readUInt16LE(8) : 12 + head.readUInt32LE(8);
  const text = head.toString('latin1', 0, offset);
  const type = /'descr':\s*(?:'([^']*)'|\[)/.exec(text);
  const order = /'fortran_order':\s*(True|False)/.exec(text)?.[1];
  const lengths = /'shape':\s*\(([\dL, ]*)\)/.exec(text)?.[1];
  if (!type || order === undefined || lengths === undefined || offset > head.length) return undefined;
  const [, endian, code] = /^([<>|=])(b1|[iu][1248]|f[248]|[SU][1-9]\d{0,4})$/.exec(type[1] ?? '') ?? [];
  if (code === undefined) {
    // Objects are pickled, and loading a pickle can run code.
    throw dataError(
      `${name} has the type ${quote(type[1] ?? 'record')}. Save it with astype(float), or astype(str) for labels.`,
    );
  }
  const shape = (lengths.match(/\d+/g) ?? []).map(Number);
  return { ...valueType(code), shape, bigEndian: endian === '>', columnMajor: order === 'True', offset };
}

function idxLayout(head: Buffer): Layout | undefined {
  const code = IDX_TYPES.get(head[2] ?? 0);
  const axes = head[3] ?? 0;
  const offset = 4 + 4 * axes;
  if (head[0] !== 0 || head[1] !== 0 || code === undefined || offset > head.length) return undefined;
  const shape = Array.from({ length: axes }, (_, axis) => head.readUInt32BE(4 + 4 * axis));
  return { ...valueType(code), shape, bigEndian: true, columnMajor: false, offset };
}

function valueType(code: string): Pick<Layout, 'kind' | 'itemBytes'> {
  return { kind: code[0]!, itemBytes: Number(code.slice(1)) * (code.startsWith('U') ? 4 : 1) };
}
