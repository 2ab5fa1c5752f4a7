import { createHash, type Hash } from 'node:crypto';
import { open, type FileHandle } from 'node:fs/promises';
import { EntenteError, fileError, messageOf, systemCode, type ErrorCode } from '../errors.js';
import { byteLengthOf, bytesOf, zeros, type Tensor, type Tensors, type TensorSpec } from '../tensor.js';
import { readAll, writeAtomic } from './atomic.js';
import { newerFormat } from './json-file.js';

// The file: 8 bytes of magic, the format version and the header's length (uint32, little-endian), a protobuf header,
// the raw tensors, and a SHA-256. That takes the tensors first and then what precedes them, so that one pass over a
// model gives its digest too.
const PREFIX_BYTES = 16;
const CHECKSUM_BYTES = 32;
const PIECE_BYTES = 8 << 20;
const STREAMED_BYTES = 1 << 20;

export interface TensorFileKind {
  readonly magic: string;
  readonly version: number;
  readonly noun: string;
  readonly code: ErrorCode;
}

/** The cause of an error about a file whose bytes are not the ones written. */
export class DamagedFile extends Error {}

/** `onFirstGroup` gets the hash of that group's values, before the file takes its name. */
export async function writeTensorFile(
  path: string,
  kind: TensorFileKind,
  header: Uint8Array,
  groups: readonly Tensors[],
  onFirstGroup?: (values: Hash) => void,
): Promise<void> {
  const prefix = Buffer.alloc(PREFIX_BYTES, kind.magic, 'latin1');
  prefix.writeUInt32LE(kind.version, 8);
  prefix.writeUInt32LE(header.length, 12);
  function* parts(): Generator<Uint8Array> {
    const hash = createHash('sha256');
    yield* [prefix, header];
    for (const [place, group] of groups.entries()) {
      for (const piece of inPieces([...group.values()].map(bytesOf), PIECE_BYTES)) {
        hash.update(piece);
        yield piece;
      }
      if (place === 0) onFirstGroup?.(hash.copy());
    }
    yield hash.update(prefix).update(header).digest();
  }
  await writeAtomic(path, inPieces(parts(), PIECE_BYTES));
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

/** `hashSoFar` gives the hash of the values that have been read. */
type Decode<T> = (
  header: Uint8Array,
  read: (specs: readonly TensorSpec[]) => Promise<Tensors>,
  hashSoFar: () => Hash,
) => Promise<T>;

/** Calls `decode`, which reads the tensors in their order, and returns its result if the checksum holds. */
export async function readTensorFile<T>(path: string, kind: TensorFileKind, decode: Decode<T>): Promise<T> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, 'r');
    const cursor = new Cursor(file, (await file.stat()).size);
    const result = await decode(
      await cursor.header(path, kind),
      (specs) => cursor.tensors(specs),
      () => cursor.hashSoFar(),
    );
    if (cursor.remaining !== 0) throw new DamagedFile('it is longer than its header says');
    await cursor.verify();
    return result;
  } catch (error) {
    throw explained(error, path, kind);
  } finally {
    await file?.close();
  }
}

/** Decodes the header alone, so damage may go unnoticed. */
export async function peekTensorFile<T>(
  path: string,
  kind: TensorFileKind,
  decode: (header: Uint8Array) => T,
): Promise<T> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, 'r');
    return decode(await new Cursor(file, (await file.stat()).size).header(path, kind));
  } catch (error) {
    throw explained(error, path, kind);
  } finally {
    await file?.close();
  }
}

/**
 * The file's first tensors, each as its description and then its bytes in pieces. A piece is overwritten by the next.
 * Damage is thrown after the last, so what was read must not be trusted until then. `check` gets the hash of the values.
 */
export async function* streamTensorFile(
  path: string,
  kind: TensorFileKind,
  firstTensors: (header: Uint8Array) => readonly TensorSpec[],
  check?: (values: Hash, specs: readonly TensorSpec[]) => void,
): AsyncGenerator<TensorSpec | Uint8Array> {
  let file: FileHandle | undefined;
  try {
    file = await open(path, 'r');
    const cursor = new Cursor(file, (await file.stat()).size);
    const specs = firstTensors(await cursor.header(path, kind));
    for (const spec of specs) {
      yield spec;
      yield* cursor.pieces(byteLengthOf(spec));
    }
    check?.(cursor.hashSoFar(), specs);
    await cursor.verify();
  } catch (error) {
    throw explained(error, path, kind);
  } finally {
    await file?.close();
  }
}

function explained(error: unknown, path: string, kind: TensorFileKind): unknown {
  if (error instanceof EntenteError && error.code === 'version') return error;
  if (systemCode(error)?.match(/^E[A-Z]+$/)) return fileError(kind.code, path, error);
  const cause = error instanceof DamagedFile ? error : new DamagedFile('its header cannot be read', { cause: error });
  const message = `${path} is damaged or is not an Entente ${kind.noun}: ${messageOf(cause)}. Use another copy, or an earlier round's.`;
  return new EntenteError(kind.code, message, { cause });
}

/** Reads forward and hashes, and never allocates more than the file holds. */
class Cursor {
  readonly #hash: Hash = createHash('sha256');
  readonly #front: Buffer[] = [];
  #spare = Buffer.alloc(0);
  #position = 0;

  constructor(
    private readonly file: FileHandle,
    private readonly size: number,
  ) {}

  get remaining(): number {
    return this.size - CHECKSUM_BYTES - this.#position;
  }

  hashSoFar(): Hash {
    return this.#hash.copy();
  }

  async header(path: string, kind: TensorFileKind): Promise<Buffer> {
    const prefix = await this.#readFront(PREFIX_BYTES);
    if (prefix.toString('latin1', 0, 8) !== kind.magic) throw new DamagedFile('it does not start as one');
    const header = await this.#readFront(prefix.readUInt32LE(12));
    const version = prefix.readUInt32LE(8);
    if (version <= kind.version) return header;
    // Every version has this prefix and this checksum, which tells a newer file from a damaged version number.
    await this.verify();
    throw newerFormat(path, version, kind.version);
  }

  async *pieces(length: number): AsyncGenerator<Uint8Array> {
    for (let left = length; left > 0; left -= STREAMED_BYTES) yield await this.#nextPiece(left);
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
    while (this.remaining > 0) await this.#nextPiece(this.remaining);
    for (const part of this.#front) this.#hash.update(part);
    const stored = Buffer.alloc(CHECKSUM_BYTES);
    await readAll(this.file, stored, this.#position);
    if (!stored.equals(this.#hash.digest())) throw new DamagedFile('its checksum does not match');
  }

  #expect(length: number): void {
    if (!(length <= this.remaining)) throw new DamagedFile('it ends too early');
  }

  async #readFront(length: number): Promise<Buffer> {
    this.#expect(length);
    const bytes = Buffer.allocUnsafe(length);
    await this.#read(bytes);
    this.#front.push(bytes);
    return bytes;
  }

  async #nextPiece(left: number): Promise<Uint8Array> {
    this.#expect(left);
    const length = Math.min(left, STREAMED_BYTES);
    if (this.#spare.length < length) this.#spare = Buffer.allocUnsafe(length);
    const piece = this.#spare.subarray(0, length);
    await this.#fill(piece);
    return piece;
  }

  async #fill(into: Uint8Array): Promise<void> {
    for (const piece of inPieces([into], PIECE_BYTES)) {
      await this.#read(piece);
      this.#hash.update(piece);
    }
  }

  async #read(into: Uint8Array): Promise<void> {
    if (!(await readAll(this.file, into, this.#position))) throw new DamagedFile('it ends too early');
    this.#position += into.length;
  }
}
