import { readdir, realpath, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { byCodePoint, counted, listOf, quote } from '#core';

/** What operating systems and file servers leave in a folder. */
const HIDDEN = /^(?:\.|__MACOSX$|@eaDir$|\$RECYCLE\.BIN$)/;

interface Listing {
  /** Paths within the folder, with `/` on any system, in the same order on any system. */
  readonly files: readonly string[];
  /** Hidden files and folders, and files of other suffixes. */
  readonly skipped: readonly string[];
}

/** Every file at any depth whose name ends in one of `suffixes`, in any case. Links are followed. */
export async function listFolder(root: string, suffixes: readonly string[]): Promise<Listing> {
  const [files, skipped]: [string[], string[]] = [[], []];
  const wanted = suffixes.map((suffix) => suffix.toLowerCase());
  const visit = async (prefix: string, above: readonly string[]): Promise<void> => {
    const folder = await realpath(join(root, prefix));
    if (above.includes(folder)) return;
    for (const entry of await readdir(folder, { withFileTypes: true })) {
      const name = prefix + entry.name;
      // A broken link stays in the list, so that reading it names it.
      const target = entry.isSymbolicLink() ? await stat(join(folder, entry.name)).catch(() => undefined) : entry;
      const fits = wanted.some((suffix) => entry.name.toLowerCase().endsWith(suffix));
      if (HIDDEN.test(entry.name)) skipped.push(name);
      else if (target?.isDirectory()) await visit(`${name}/`, [...above, folder]);
      else (fits && target?.isFile() !== false ? files : skipped).push(name);
    }
  };
  await visit('', []);
  return { files: inOrder(files), skipped: inOrder(skipped) };
}

function inOrder(names: readonly string[]): string[] {
  const keyed = names.map((name) => ({ name, key: name.normalize() }));
  return keyed.sort((a, b) => byCodePoint(a.key, b.key)).map(({ name }) => name);
}

export function skippedNote(skipped: readonly string[]): string[] {
  if (skipped.length === 0) return [];
  return [`Skipped ${counted(skipped.length, 'stray file')}: ${listOf(skipped.map(quote), 3)}.`];
}
