import { statSync } from 'node:fs';

interface Format<T> {
  read(path: string): Promise<T | undefined>;
}

/** Reads a file again only once it has changed, or another is named. Null if there is none. */
export function cached<T>(format: Format<T>): (path: string) => Promise<T | null> {
  let known: { stamp: string; content: T | null } | undefined;
  return async (path) => {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return null;
    const stamp = `${stats.ino} ${stats.size} ${stats.mtimeMs} ${path}`;
    if (known?.stamp !== stamp) known = { stamp, content: (await format.read(path)) ?? null };
    return known.content;
  };
}
