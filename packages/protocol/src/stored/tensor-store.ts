import type { Hash } from 'node:crypto';
import { existsSync } from 'node:fs';
import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import {
  DamagedFile,
  EntenteError,
  finishDigest,
  linkAtomic,
  makeFolder,
  namesIn,
  quote,
  readTensorFile,
  streamTensorFile,
  tensorsDigest,
  writeTensorFile,
  type TensorFileKind,
  type Tensors,
  type TensorSpec,
} from '#core';
import { StoredTensorsHeader } from '../generated/entente/v1/model.js';
import { decodeSpecs, encodeIndex } from '../wire/tensor-codec.js';
import { unlessDamage } from './damage.js';

const STORED_TENSORS: TensorFileKind = { magic: 'ENTENTET', version: 1, noun: 'tensor file', code: 'model' };
const DIGEST = /^[0-9a-f]{64}$/;
const SUFFIX = '.tensors';

/** A digest can come from a peer or a file, so it must not name a file elsewhere. */
export function tensorFileName(digest: string): string {
  if (!DIGEST.test(digest)) throw new EntenteError('protocol', `${quote(digest)} is not a digest of tensors.`);
  return `${digest}${SUFFIX}`;
}

export function isTensorFile(name: string): boolean {
  return name.endsWith(SUFFIX);
}

/** Sets of tensors in a folder, each in one file that is named by its `tensorsDigest`. */
export class TensorStore {
  /**
   * If one of the `others` has what is put here, the two folders share that file through a hard link. So it takes room
   * once, and either folder can still be copied or deleted by itself.
   */
  constructor(
    readonly folder: string,
    private readonly others: readonly string[] = [],
  ) {}

  /** Returns the digest once the tensors are on the disk. A damaged copy of them is replaced. */
  async put(tensors: Tensors, digest = tensorsDigest(tensors)): Promise<string> {
    if (await this.#isSound(digest)) return digest;
    await makeFolder(this.folder);
    for (const other of this.others.map((folder) => new TensorStore(folder))) {
      if (!(await other.#isSound(digest))) continue;
      if (await linkAtomic(other.pathOf(digest), this.pathOf(digest))) return digest;
      break;
    }
    const header = StoredTensorsHeader.encode({ tensors: encodeIndex(tensors) }).finish();
    await writeTensorFile(this.pathOf(digest), STORED_TENSORS, header, [tensors]);
    return digest;
  }

  /** Undefined if they are absent or damaged. */
  async get(digest: string): Promise<Tensors | undefined> {
    return existsSync(this.pathOf(digest)) ? this.read(digest).catch(unlessDamage) : undefined;
  }

  /** Throws if they are absent or damaged. */
  read(digest: string): Promise<Tensors> {
    return readTensorFile(this.pathOf(digest), STORED_TENSORS, async (header, read, hashSoFar) => {
      const specs = specsIn(header);
      const tensors = await read(specs);
      checkDigest(digest, hashSoFar(), specs);
      return tensors;
    });
  }

  /** The same, as `streamTensorFile` gives them. */
  stream(digest: string): AsyncGenerator<TensorSpec | Uint8Array> {
    return streamTensorFile(this.pathOf(digest), STORED_TENSORS, specsIn, (values, specs) =>
      checkDigest(digest, values, specs),
    );
  }

  async remove(digest: string): Promise<void> {
    await rm(this.pathOf(digest), { force: true });
  }

  /** Of the files that are there, sound or not. */
  async digests(): Promise<string[]> {
    const names = await namesIn(this.folder);
    const stems = names.flatMap((name) => (isTensorFile(name) ? name.slice(0, -SUFFIX.length) : []));
    return stems.filter((stem) => DIGEST.test(stem)).sort();
  }

  pathOf(digest: string): string {
    return join(this.folder, tensorFileName(digest));
  }

  async #isSound(digest: string): Promise<boolean> {
    if (!existsSync(this.pathOf(digest))) return false;
    const parts = this.stream(digest);
    try {
      while (!(await parts.next()).done);
      return true;
    } catch {
      // Whatever keeps it from being read, a new file mends that or says why it cannot.
      return false;
    }
  }
}

function specsIn(header: Uint8Array): TensorSpec[] {
  return decodeSpecs(StoredTensorsHeader.decode(header).tensors);
}

function checkDigest(digest: string, values: Hash, specs: readonly TensorSpec[]): void {
  if (finishDigest(values, specs) !== digest) throw new DamagedFile('it does not hold what its name says');
}
