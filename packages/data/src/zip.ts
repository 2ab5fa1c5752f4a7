import { crc32 } from 'node:zlib';
import type { Entry, ZipFile } from 'yauzl';
import { damaged, type Chunks } from './bytes.js';

export const ZIP_SIGNATURE = 'PK\x03\x04';

export interface ZipEntry {
  readonly name: string;
  /** Unpacked. Reading fails if the content is any longer. */
  readonly size: number;
  /** Read to the end, they are checked against the entry's checksum. */
  readonly chunks: Chunks;
}

/** Gives `use` the entries of a zip file. `format` is what messages call the file. */
export async function withZip<T>(path: string, format: string, use: (entries: ZipEntry[]) => Promise<T>): Promise<T> {
  const { openPromise } = await import('yauzl');
  const explain = (error: unknown): never => {
    throw damaged(format, error);
  };
  const zip = await openPromise(path, { autoClose: false }).catch(explain);
  try {
    return await use(await entriesOf(zip, format).catch(explain));
  } finally {
    zip.close();
  }
}

async function entriesOf(zip: ZipFile, format: string): Promise<ZipEntry[]> {
  const entries: ZipEntry[] = [];
  for await (const entry of zip.eachEntry()) {
    entries.push({ name: entry.fileName, size: entry.uncompressedSize, chunks: () => unpack(zip, entry, format) });
  }
  return entries;
}

async function* unpack(zip: ZipFile, entry: Entry, format: string): AsyncIterable<Buffer> {
  try {
    let checksum = 0;
    for await (const chunk of (await zip.openReadStreamPromise(entry)) as AsyncIterable<Buffer>) {
      checksum = crc32(chunk, checksum);
      yield chunk;
    }
    if (checksum !== entry.crc32) throw new Error(`wrong checksum in ${entry.fileName}`);
  } catch (error) {
    throw damaged(format, error);
  }
}
