import { readFile, truncate } from 'node:fs/promises';
import { fileError, systemCode } from '../errors.js';
import { writeAtomic } from './atomic.js';

/** The lines of a file that is only ever appended to. It is made if it is missing, and a line that a crash tore is cut off. */
export async function wholeLines(path: string): Promise<string[]> {
  try {
    const bytes = await readFile(path);
    const end = bytes.lastIndexOf('\n') + 1;
    if (end < bytes.length) await truncate(path, end);
    return bytes.toString('utf8', 0, end).split('\n').slice(0, -1);
  } catch (error) {
    if (systemCode(error) !== 'ENOENT') throw fileError('folder', path, error);
    await writeAtomic(path, '');
    return [];
  }
}
