import { createReadStream, statSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { Readable } from 'node:stream';
import { namesIn } from '../files/owned-folder.js';
import { jsonDigest } from '../json.js';
import { configurationFolder } from '../search/leaderboard.js';
import type { TrackedFile } from './tracker.js';

/** Those of the named files that exist. One that grows, such as a log, is read as far as it goes now. */
export function filesOnDisk(folder: string, names: Iterable<string>): TrackedFile[] {
  return [...new Set(names)].flatMap((name) => {
    const path = join(folder, name);
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats?.isFile()) return [];
    const { size: bytes, mtimeMs } = stats;
    const read = (): Readable =>
      bytes === 0 ? Readable.from([]) : createReadStream(path, { end: bytes - 1, highWaterMark: 1 << 20 });
    return { name, bytes, version: `${bytes}@${Math.round(mtimeMs)}`, read };
  });
}

export function fileOfText(name: string, text: string): TrackedFile {
  const content = Buffer.from(text);
  return { name, bytes: content.length, version: jsonDigest(text).slice(0, 16), read: () => Readable.from([content]) };
}

/** The folders of a search's configurations, by number. */
export async function configurationsIn(search: string): Promise<string[]> {
  const names = await namesIn(dirname(join(search, configurationFolder(0))));
  const numbers = names.filter((name) => /^\d+$/.test(name)).map(Number);
  return numbers.sort((a, b) => a - b).map((number) => join(search, configurationFolder(number)));
}
