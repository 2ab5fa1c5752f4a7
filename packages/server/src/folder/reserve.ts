import { randomBytes } from 'node:crypto';
import { open, rename, rm, stat } from 'node:fs/promises';
import { join } from 'node:path';
import { anyManifestFile, EntenteError, MANIFEST_FILE, writeAtomic, type CommonManifest, type Ending } from '#core';

// Room on the disk that is held while a manifest says `running`, so that a full disk cannot keep it saying so.
const RESERVE_FILE = '.reserve';
/** An ending adds its reason, and one for each export that has failed. */
const [SIZE_FACTOR, MARGIN_BYTES, LEAST_MARGIN_BYTES] = [3, 8192, 1024];

/** Writes the manifest. If it ends the run and the disk is full, it takes the reserve's room. */
export async function writeManifest(folder: string, manifest: CommonManifest): Promise<void> {
  const text = Buffer.from(anyManifestFile.text(manifest));
  const [path, reserve] = [join(folder, MANIFEST_FILE), join(folder, RESERVE_FILE)];
  if (!manifest.done_flag) {
    await holdRoom(reserve, text.length);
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
    const found = await anyManifestFile.read(join(folder, MANIFEST_FILE));
    if (found?.status !== 'running') return;
    await writeManifest(folder, { ...found, status, reason, done_flag: true, end_time: new Date().toISOString() });
  } catch {
    // Readers still see that nobody holds the folder's lock.
  }
}

/** Throws if not even the least can be had, since a manifest that says `running` could then not be taken back. */
async function holdRoom(reserve: string, manifestBytes: number): Promise<void> {
  const held = (await stat(reserve).catch(() => undefined))?.size ?? 0;
  const [ample, least] = [SIZE_FACTOR * manifestBytes + MARGIN_BYTES, manifestBytes + LEAST_MARGIN_BYTES];
  if (held >= ample) return;
  // Random bytes, which no file system can compress.
  const hold = (bytes: number): Promise<void> => writeAtomic(reserve, randomBytes(bytes), { durable: false });
  await hold(2 * ample).catch(() => (held >= least ? undefined : hold(least)));
}

async function overwrite(path: string, text: Buffer): Promise<void> {
  const file = await open(path, 'r+');
  try {
    await file.writeFile(text);
    await file.truncate(text.length);
    await file.datasync();
  } finally {
    await file.close();
  }
}
