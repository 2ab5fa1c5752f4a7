import { chmod, lstat, readdir, realpath } from 'node:fs/promises';
import { homedir } from 'node:os';
import { join } from 'node:path';

/** What Entente writes is its owner's alone, unless the caller asks for `BY_UMASK`. */
export const OWNER_ONLY_FILE = 0o600;
export const OWNER_ONLY_FOLDER = 0o700;
/** For what a user names in order to hand it on, such as a job or an exported model. */
export const BY_UMASK = { file: 0o666, folder: 0o777 } as const;

const OTHERS = 0o077;
const STICKY = 0o1000;

/**
 * Shuts other users out of a folder of Entente's. If the folder itself is not ours to change, as a mounted volume, a
 * shared or a home folder is not, what we own inside it is closed instead.
 */
export async function closeFolder(folder: string): Promise<void> {
  const path = await realpath(folder);
  if (path !== homedir() && (await close(path))) return;
  for (const name of await readdir(path)) if (!name.startsWith('.')) await close(join(path, name));
}

/** Says whether it is closed. Some file systems refuse modes, and that must not stop a run. */
async function close(path: string): Promise<boolean> {
  try {
    const stats = await lstat(path);
    if (stats.isSymbolicLink() || stats.uid !== process.geteuid?.() || stats.mode & STICKY) return false;
    if (stats.mode & OTHERS) await chmod(path, stats.mode & 0o7777 & ~OTHERS);
    return true;
  } catch {
    return false;
  }
}
