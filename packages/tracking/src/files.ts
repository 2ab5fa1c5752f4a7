import { createHash } from 'node:crypto';
import { createReadStream, lstatSync, readFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { configurationFolder, namesIn } from '#core';
import type { TrackedFile } from './tracker.js';

/** Files that are replaced while a run goes on are small, and are read at once. Large ones stay the same, or grow. */
const SMALL_BYTES = 1 << 20;

/** Those of the named files that exist and are not links, as they are now. */
export function filesOnDisk(folder: string, names: Iterable<string>): TrackedFile[] {
  return [...new Set(names)].flatMap((name): TrackedFile | [] => {
    const path = join(folder, name);
    const stats = lstatSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) return [];
    const { size: bytes, mtimeMs } = stats;
    if (bytes <= SMALL_BYTES) return fileInMemory(name, readFileSync(path));
    const read = (): Readable => Readable.from(firstBytes(path, bytes), { objectMode: false });
    return { name, bytes, version: `${bytes}@${Math.round(mtimeMs)}`, read };
  });
}

async function* firstBytes(path: string, count: number): AsyncGenerator<Buffer> {
  const stream = createReadStream(path, { end: count - 1, highWaterMark: SMALL_BYTES });
  yield* stream;
  if (stream.bytesRead < count) throw new Error(`${path} changed while it was being sent.`);
}

export function fileInMemory(name: string, content: Buffer): TrackedFile {
  const version = createHash('sha256').update(content).digest('hex').slice(0, 16);
  return { name, bytes: content.length, version, read: () => Readable.from([content]) };
}

/** The folders of a search's configurations, by number. */
export async function configurationsIn(search: string): Promise<string[]> {
  const names = await namesIn(dirname(join(search, configurationFolder(0))));
  const numbers = names.filter((name) => /^\d+$/.test(name)).map(Number);
  return numbers.sort((a, b) => a - b).map((number) => join(search, configurationFolder(number)));
}
