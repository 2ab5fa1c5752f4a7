import { open, type FileHandle } from 'node:fs/promises';
import { z } from 'zod';
import { EntenteError, fileError } from './errors.js';
import { readAll, writeAtomic } from './files/atomic.js';
import { refuseForeignModel } from './files/foreign-model.js';
import { BY_UMASK } from './files/private.js';
import { DamagedFile, inPieces } from './files/tensor-file.js';
import { isRecord } from './json.js';
import { smallFloat } from './small-float.js';
import { bytesOf, bytesPerValue, sizeOf, zeros, type DataType, type Tensor, type Tensors } from './tensor.js';
import { listOf, quote } from './text.js';

// The file: the header's length (uint64, little-endian), a JSON header, and the raw tensors with no gaps.
const PREFIX_BYTES = 8;
const MAX_HEADER_BYTES = 100_000_000;
const PIECE_BYTES = 8 << 20;
const METADATA = '__metadata__';

interface StoredType {
  readonly bytes: number;
  readonly dtype: DataType;
  /** Absent where the stored bytes are already those of `dtype`. */
  readonly decode?: (view: DataView, offset: number) => number | bigint;
}

const STORED_TYPES = new Map<string, StoredType>([
  ['F32', { bytes: 4, dtype: 'float32' }],
  ['F64', { bytes: 8, dtype: 'float32', decode: (view, at) => view.getFloat64(at, true) }],
  ['F16', { bytes: 2, dtype: 'float32', decode: (view, at) => smallFloat(view.getUint16(at, true), 10) }],
  ['BF16', { bytes: 2, dtype: 'float32', decode: (view, at) => smallFloat(view.getUint16(at, true), 7) }],
  ['I64', { bytes: 8, dtype: 'int64' }],
  ['U32', { bytes: 4, dtype: 'int64', decode: (view, at) => BigInt(view.getUint32(at, true)) }],
  ['I32', { bytes: 4, dtype: 'int32' }],
  ['U16', { bytes: 2, dtype: 'int32', decode: (view, at) => view.getUint16(at, true) }],
  ['I16', { bytes: 2, dtype: 'int32', decode: (view, at) => view.getInt16(at, true) }],
  ['I8', { bytes: 1, dtype: 'int32', decode: (view, at) => view.getInt8(at) }],
  ['U8', { bytes: 1, dtype: 'uint8' }],
  ['BOOL', { bytes: 1, dtype: 'uint8' }],
]);

const TYPE_NAMES: Record<DataType, string> = {
  float32: 'F32',
  float64: 'F64',
  int32: 'I32',
  int64: 'I64',
  uint8: 'U8',
};

const count = z.int().min(0);
const entrySchema = z.object({ dtype: z.string(), shape: z.array(count), data_offsets: z.tuple([count, count]) });

interface Entry {
  readonly name: string;
  readonly type: StoredType;
  readonly shape: readonly number[];
  readonly start: number;
  readonly end: number;
}

/** Reads a safetensors file. Floats of every width become float32. */
export async function readSafetensors(path: string): Promise<Tensors> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, 'r');
    const { size } = await file.stat();
    const header = await readHeader(file, size);
    const dataStart = PREFIX_BYTES + header.length;
    const entries = parseEntries(header, path);
    checkLayout(entries, size - dataStart);
    const tensors = new Map<string, Tensor>();
    for (const entry of entries) tensors.set(entry.name, await readTensor(file, entry, dataStart + entry.start));
    return tensors;
  } catch (error) {
    if (!(error instanceof DamagedFile)) throw fileError('model', path, error);
    await refuseForeignModel(path);
    const message = `${path} is damaged or is not a safetensors file: ${error.message}. Use another copy, or save it again with safetensors.torch.save_file.`;
    throw new EntenteError('model', message, { cause: error });
  } finally {
    await file?.close();
  }
}

async function fill(file: FileHandle, into: Uint8Array, position: number): Promise<void> {
  if (!(await readAll(file, into, position))) throw new DamagedFile('it ends too early');
}

async function readHeader(file: FileHandle, size: number): Promise<Buffer> {
  const prefix = Buffer.alloc(PREFIX_BYTES);
  await fill(file, prefix, 0);
  const length = Number(prefix.readBigUInt64LE());
  if (length > Math.min(MAX_HEADER_BYTES, size - PREFIX_BYTES))
    throw new DamagedFile("its header's length is impossible");
  const header = Buffer.alloc(length);
  await fill(file, header, PREFIX_BYTES);
  return header;
}

function parseEntries(header: Buffer, path: string): Entry[] {
  let index: unknown;
  try {
    index = JSON.parse(new TextDecoder('utf-8', { fatal: true }).decode(header));
  } catch (cause) {
    throw new DamagedFile('its header is not JSON', { cause });
  }
  if (!isRecord(index)) throw new DamagedFile('its header does not list tensors');
  const listed = Object.entries(index).filter(([name]) => name !== METADATA);
  return listed.map(([name, value]) => {
    const { data } = entrySchema.safeParse(value);
    if (!data) throw new DamagedFile(`the tensor ${quote(name)} has no proper type, shape and offsets`);
    const type = STORED_TYPES.get(data.dtype);
    if (!type) {
      const message = `${path}: the tensor ${quote(name)} has the type ${quote(data.dtype)}. Save it as one of ${listOf([...STORED_TYPES.keys()])}.`;
      throw new EntenteError('model', message);
    }
    return { name, type, shape: data.shape, start: data.data_offsets[0], end: data.data_offsets[1] };
  });
}

/** The tensors must fill the rest of the file exactly, which also bounds what reading them allocates. */
function checkLayout(entries: readonly Entry[], dataBytes: number): void {
  let position = 0;
  for (const { name, type, shape, start, end } of entries.toSorted((a, b) => a.start - b.start || a.end - b.end)) {
    if (start !== position || end - start !== sizeOf(shape) * type.bytes) {
      throw new DamagedFile(`the offsets of the tensor ${quote(name)} do not fit its shape and its neighbours`);
    }
    position = end;
  }
  if (position > dataBytes) throw new DamagedFile('it ends too early');
  if (position < dataBytes) throw new DamagedFile('it is longer than its header says');
}

async function readTensor(file: FileHandle, { type, shape, start, end }: Entry, position: number): Promise<Tensor> {
  const tensor = zeros(type.dtype, shape);
  if (!type.decode) {
    await fill(file, bytesOf(tensor), position);
    return tensor;
  }
  const values: Record<number, number | bigint> = tensor.data;
  const view = new DataView(new ArrayBuffer(Math.min(PIECE_BYTES, end - start)));
  for (let done = 0; done < end - start; done += PIECE_BYTES) {
    const length = Math.min(PIECE_BYTES, end - start - done);
    await fill(file, new Uint8Array(view.buffer, 0, length), position + done);
    for (let at = 0; at < length; at += type.bytes) values[(done + at) / type.bytes] = type.decode(view, at);
  }
  return tensor;
}

/** Writes a safetensors file, whole or not at all. */
export async function writeSafetensors(
  path: string,
  tensors: Tensors,
  metadata?: Readonly<Record<string, string>>,
): Promise<void> {
  // Wide types come first, so that every tensor is aligned for readers that map the file.
  const stored = [...tensors].sort(([, a], [, b]) => bytesPerValue(b.dtype) - bytesPerValue(a.dtype));
  const index = new Map<string, unknown>([[METADATA, metadata], ...tensors]);
  let position = 0;
  for (const [name, { dtype, shape, data }] of stored) {
    index.set(name, { dtype: TYPE_NAMES[dtype], shape, data_offsets: [position, position + data.byteLength] });
    position += data.byteLength;
  }
  const json = Buffer.from(JSON.stringify(Object.fromEntries(index)));
  const header = Buffer.alloc(PREFIX_BYTES + Math.ceil(json.length / 8) * 8, ' ');
  header.writeBigUInt64LE(BigInt(header.length - PREFIX_BYTES));
  json.copy(header, PREFIX_BYTES);
  await writeAtomic(path, inPieces([header, ...stored.map(([, tensor]) => bytesOf(tensor))], PIECE_BYTES), {
    mode: BY_UMASK.file,
  });
}
