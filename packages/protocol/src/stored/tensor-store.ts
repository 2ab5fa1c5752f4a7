import { existsSync } from 'node:fs';
import { join } from 'node:path';
import {
  DamagedFile,
  EntenteError,
  finishDigest,
  makeFolder,
  namesIn,
  quote,
  readTensorFile,
  tensorsDigest,
  writeTensorFile,
  type TensorFileKind,
  type Tensors,
} from '#core';
import { StoredTensorsHeader } from '../generated/entente/v1/model.js';
import { decodeSpecs, encodeIndex } from '../wire/tensor-codec.js';
import { unlessDamage } from './damage.js';

const STORED_TENSORS: TensorFileKind = { magic: 'ENTENTET', version: 1, noun: 'tensor file', code: 'model' };
const DIGEST = /^[0-9a-f]{64}$/;
const SUFFIX = '.tensors';

/** Sets of tensors in a folder, each in one file that is named by its `tensorsDigest`. */
export class TensorStore {
  constructor(readonly folder: string) {}

  /** Returns the digest once the tensors are on the disk. A damaged copy of them is replaced. */
  async put(tensors: Tensors): Promise<string> {
    const digest = tensorsDigest(tensors);
    const header = StoredTensorsHeader.encode({ tensors: encodeIndex(tensors) }).finish();
    await makeFolder(this.folder);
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
      const tensors = await read(decodeSpecs(StoredTensorsHeader.decode(header).tensors));
      if (finishDigest(hashSoFar(), tensors) !== digest) throw new DamagedFile('it does not hold what its name says');
      return tensors;
    });
  }

  /** Of the files that are there, sound or not. */
  async digests(): Promise<string[]> {
    const names = await namesIn(this.folder);
    const stems = names.flatMap((name) => (name.endsWith(SUFFIX) ? name.slice(0, -SUFFIX.length) : []));
    return stems.filter((stem) => DIGEST.test(stem)).sort();
  }

  /** A digest can come from the other end of a connection, so it must not name a file elsewhere. */
  pathOf(digest: string): string {
    if (!DIGEST.test(digest)) throw new EntenteError('protocol', `${quote(digest)} is not a digest of tensors.`);
    return join(this.folder, `${digest}${SUFFIX}`);
  }
}
