import { createHash, type Hash } from 'node:crypto';
import { open, type FileHandle } from 'node:fs/promises';
import { EntenteError, fileError, messageOf, systemCode, type ErrorCode } from '../errors.js';
import { byteLengthOf, bytesOf, zeros, type Tensor, type Tensors, type TensorSpec } from '../tensor.js';
import { readAll, writeAtomic } from './atomic.js';
import { newerFormat } from './json-file.js';

// The file: 8 bytes of magic, the format version and the header's length (uint32, little-endian), a protobuf header,
// the raw tensors, and the SHA-256 of all that.
const PREFIX_BYTES = 16;
const CHECKSUM_BYTES = 32;
const PIECE_BYTES = 8 << 20;

export interface TensorFileKind {
  readonly magic: string;
  readonly version: number;
  readonly noun: string;
  readonly code: ErrorCode;
}

/** The cause of an error about a file whose bytes are not the ones written. */
export class DamagedFile extends Error {}

export async function writeTensorFile(
  path: string,
  kind: TensorFileKind,
  header: Uint8Array,
  groups: readonly Tensors[],
): Promise<void> {
  const prefix = Buffer.alloc(PREFIX_BYTES, kind.magic, 'latin1');
  prefix.writeUInt32LE(kind.version, 8);
  prefix.writeUInt32LE(header.length, 12);
  const tensors = groups.flatMap((group) => [...group.values()].map(bytesOf));
  await writeAtomic(path, inPieces(withChecksum([prefix, header, ...tensors]), PIECE_BYTES));
}

function* withChecksum(parts: readonly Uint8Array[]): Generator<Uint8Array> {
  const hash = createHash('sha256');
  for (const piece of inPieces(parts, PIECE_BYTES)) {
    hash.update(piece);
    yield piece;
  }
  yield hash.digest();
}

/** The same bytes in pieces of at most `size`: small parts are joined, and large ones cut without copying. */
export function* inPieces(parts: Iterable<Uint8Array>, size: number): Generator<Uint8Array> {
  let held: Uint8Array[] = [];
  let heldBytes = 0;
  const release = (): Uint8Array => {
    const piece = held.length === 1 ? held[0]! : Buffer.concat(held);
    [held, heldBytes] = [[], 0];
    return piece;
  };
  for (const part of parts) {
    for (let from = 0; from < part.length; from += size) {
      const cut = part.subarray(from, from + size);
      if (heldBytes + cut.length > size) yield release();
      held.push(cut);
      heldBytes += cut.length;
    }
  }
  if (heldBytes > 0) yield release();
}

type Decode<T> = (header: Uint8Array, read: (specs: readonly TensorSpec[]) => Promise<Tensors>) => Promise<T>;

/** Calls `decode`, which reads the tensors in their order, and returns its result if the checksum holds. */
export async function readTensorFile<T>(path: string, kind: TensorFileKind, decode: Decode<T>): Promise<T> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, 'r');
    const cursor = new Cursor(file, (await file.stat()).size);
    const prefix = await cursor.bytes(PREFIX_BYTES);
    if (prefix.toString('latin1', 0, 8) !== kind.magic) throw new DamagedFile('it does not start as one');
    const version = prefix.readUInt32LE(8);
    if (version > kind.version) {
      // Every version ends in this checksum, which tells a newer file from a damaged version number.
      await cursor.verify();
      throw newerFormat(path, version, kind.version);
    }
    const result = await decode(await cursor.bytes(prefix.readUInt32LE(12)), (specs) => cursor.tensors(specs));
    if (cursor.remaining !== 0) throw new DamagedFile('it is longer than its header says');
    await cursor.verify();
    return result;
  } catch (error) {
    if (error instanceof EntenteError && error.code === 'version') throw error;
    if (systemCode(error)?.match(/^E[A-Z]+$/)) throw fileError(kind.code, path, error);
    const cause = error instanceof DamagedFile ? error : new DamagedFile('its header cannot be read', { cause: error });
    const message = `${path} is damaged or is not an Entente ${kind.noun}: ${messageOf(cause)}. Use another copy, or an earlier round's.`;
    throw new EntenteError(kind.code, message, { cause });
  } finally {
    await file?.close();
  }
}

/** Reads forward and hashes, and never allocates more than the file holds. */
class Cursor {
  readonly #hash: Hash = createHash('sha256');
  #position = 0;

  constructor(
    private readonly file: FileHandle,
    private readonly size: number,
  ) {}

  get remaining(): number {
    return this.size - CHECKSUM_BYTES - this.#position;
  }

  async bytes(length: number): Promise<Buffer> {
    this.#expect(length);
    const bytes = Buffer.allocUnsafe(length);
    await this.#fill(bytes);
    return bytes;
  }

  async tensors(specs: readonly TensorSpec[]): Promise<Tensors> {
    const tensors = new Map<string, Tensor>();
    for (const spec of specs) {
      this.#expect(byteLengthOf(spec));
      const tensor = zeros(spec.dtype, spec.shape);
      await this.#fill(bytesOf(tensor));
      tensors.set(spec.name, tensor);
    }
    return tensors;
  }

  /** Skips to the end and compares the checksum. */
  async verify(): Promise<void> {
    while (this.remaining > 0) await this.bytes(Math.min(this.remaining, PIECE_BYTES));
    const stored = Buffer.alloc(CHECKSUM_BYTES);
    await readAll(this.file, stored, this.#position);
    if (!stored.equals(this.#hash.digest())) throw new DamagedFile('its checksum does not match');
  }

  #expect(length: number): void {
    if (!(length <= this.remaining)) throw new DamagedFile('it ends too early');
  }

  async #fill(into: Uint8Array): Promise<void> {
    for (const piece of inPieces([into], PIECE_BYTES)) {
      if (!(await readAll(this.file, piece, this.#position))) throw new DamagedFile('it ends too early');
      this.#hash.update(piece);
      this.#position += piece.length;
    }
  }
}
