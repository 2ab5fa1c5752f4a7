import { randomBytes } from 'node:crypto';
import { open, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { EntenteError, OWNER_ONLY_FILE, writeAtomic } from '#core';
import { MANIFEST_FILE, manifestFile, type Ending, type Manifest } from './manifest.js';

// Room on the disk that is held while a manifest says `running`, so that a full disk cannot keep it saying so.
const RESERVE_FILE = '.reserve';
/** An ending adds its reason, and one for each export that has failed. */
const [SIZE_FACTOR, MARGIN_BYTES] = [3, 8192];

/** Writes the manifest. If it ends the run and the disk is full, it takes the reserve's room. */
export async function writeManifest(folder: string, manifest: Manifest): Promise<void> {
  const text = Buffer.from(manifestFile.text(manifest));
  const [path, reserve] = [join(folder, MANIFEST_FILE), join(folder, RESERVE_FILE)];
  if (!manifest.done_flag) {
    await holdRoom(reserve, SIZE_FACTOR * text.length + MARGIN_BYTES);
    return writeAtomic(path, text);
  }
  await writeAtomic(path, text).catch(async (error: unknown) => {
    if (!(error instanceof EntenteError && error.code === 'disk')) throw error;
    // Whoever is filling the disk would take freed room first, so that is only for file systems that never overwrite.
    await overwrite(reserve, text).then(
      () => rename(reserve, path),
      () => rm(reserve, { force: true }).then(() => writeAtomic(path, text)),
    );
  });
  await rm(reserve, { force: true });
}

/** Records an ending in a folder that could not be opened, if it still says `running`. It never fails. */
export async function endManifest(folder: string, { status, reason }: Ending): Promise<void> {
  try {
    const found = await manifestFile.read(join(folder, MANIFEST_FILE));
    if (found?.status !== 'running') return;
    await writeManifest(folder, { ...found, status, reason, done_flag: true, end_time: new Date().toISOString() });
  } catch {
    // Readers still see that nobody holds the folder's lock.
  }
}

/** Random bytes, which no file system can compress. The run does not depend on them, and reports a full disk itself. */
async function holdRoom(reserve: string, bytes: number): Promise<void> {
  const held = (await stat(reserve).catch(() => undefined))?.size ?? 0;
  if (held >= bytes) return;
  await writeAtomic(reserve, randomBytes(2 * bytes), { mode: OWNER_ONLY_FILE, durable: false }).catch(() => undefined);
}

async function overwrite(path: string, text: Buffer): Promise<void> {
  const file = await open(path, 'r+');
  try {
    // A reader that is allowed the manifest must be allowed its successor.
    await file.chmod((await stat(join(path, '..', MANIFEST_FILE))).mode);
    await file.writeFile(text);
    await file.truncate(text.length);
    await file.datasync();
  } finally {
    await file.close();
  }
}
