import { open, truncate } from 'node:fs/promises';
import { fileError } from '../errors.js';
import { writeAll, writeAtomic } from './atomic.js';
import { OWNER_ONLY_FILE } from './private.js';
import { readIfPresent } from './read.js';

// Files that are only ever appended to. A last line without its line break is unfinished, and does not count.

function linesOf(bytes: Buffer | undefined): string[] {
  return bytes?.toString().split('\n').slice(0, -1) ?? [];
}

/** A file's lines as they stand. It changes nothing, so their writer can be running. */
export async function readLines(path: string): Promise<string[]> {
  return linesOf(await readIfPresent('folder', path));
}

/** A file's lines, for their writer. The file is made if it is missing, and a line that a crash tore is cut off. */
export async function wholeLines(path: string): Promise<string[]> {
  const bytes = await readIfPresent('folder', path);
  const end = (bytes?.lastIndexOf('\n') ?? -1) + 1;
  if (!bytes) await writeAtomic(path, '');
  else if (end < bytes.length) {
    await truncate(path, end).catch((error: unknown) => {
      throw fileError('folder', path, error);
    });
  }
  return linesOf(bytes);
}

/** Returns once the line is on the disk. The file is given `mode` before it is given the line. */
export async function appendLine(path: string, line: string, { mode }: { mode?: number } = {}): Promise<void> {
  try {
    const file = await open(path, 'a', OWNER_ONLY_FILE);
    try {
      if (mode !== undefined) await file.chmod(mode);
      await writeAll(file.fd, Buffer.from(`${line}\n`));
      await file.datasync();
    } finally {
      await file.close();
    }
  } catch (error) {
    throw fileError('folder', path, error);
  }
}
