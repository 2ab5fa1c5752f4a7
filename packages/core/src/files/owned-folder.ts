import { readdir, rm } from 'node:fs/promises';
import { join } from 'node:path';
import { EntenteError, fileError, systemCode } from '../errors.js';
import { listOf, quote } from '../text.js';
import { makeFolder, UNFINISHED } from './atomic.js';
import { LOCK_FILE, lockFolder } from './lock.js';
import { closeFolder } from './private.js';

interface FolderKind {
  /** The file that shows the folder to be Entente's. */
  readonly marker: string;
  /** Says what the folder is for, as in "is not a run folder". */
  readonly noun: string;
}

/** Makes or reopens a folder of Entente's, private and locked. One that holds other files is refused, so none is overwritten. */
export async function claimFolder(path: string, { marker, noun }: FolderKind): Promise<() => void> {
  await makeFolder(path);
  const names = await namesIn(path);
  // A fresh volume has lost+found, and file managers leave hidden files.
  const foreign = names.filter(
    (name) => ![LOCK_FILE, 'lost+found'].includes(name) && !isTempFile(name) && name[0] !== '.',
  );
  if (!names.includes(marker) && foreign.length > 0) {
    throw new EntenteError(
      'folder',
      `${path} is not ${noun}, and already holds ${listOf(foreign.map(quote), 3)}. Name a new or empty folder.`,
    );
  }
  const unlock = await lockFolder(path);
  // One that holds only hidden files is somebody's for another purpose too.
  if (names.includes(marker) || !names.some((name) => name[0] === '.')) await closeFolder(path);
  await removeTempFiles(path);
  return unlock;
}

/** Deletes what a killed process left half-written. Call it only under the folder's lock. */
export async function removeTempFiles(folder: string): Promise<void> {
  for (const name of (await namesIn(folder)).filter(isTempFile)) await rm(join(folder, name), { force: true });
}

function isTempFile(name: string): boolean {
  return name.endsWith(UNFINISHED);
}

export async function namesIn(folder: string): Promise<string[]> {
  try {
    return await readdir(folder);
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return [];
    throw fileError('folder', folder, error);
  }
}
