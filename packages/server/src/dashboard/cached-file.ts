import { statSync } from 'node:fs';

/** Returns a function that gives what `read` makes of a file, and calls it again only once the file has changed. */
export function cachedFile<T>(path: string, read: (path: string) => Promise<T | undefined>): () => Promise<T | null> {
  let known: { stamp: string; content: T | null } | undefined;
  return async () => {
    const stats = statSync(path, { throwIfNoEntry: false });
    if (!stats) return null;
    const stamp = `${stats.ino} ${stats.size} ${stats.mtimeMs}`;
    if (known?.stamp !== stamp) known = { stamp, content: (await read(path)) ?? null };
    return known.content;
  };
}
