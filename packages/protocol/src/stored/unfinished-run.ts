import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { isLocked, MANIFEST_FILE, printable } from '#core';

const standing = z.object({ status: z.string(), reason: z.string().optional() });

/**
 * A sentence on the run in a folder, if it has not completed. It never fails: a model is sound whatever has become of
 * the manifest beside it.
 */
export async function describeUnfinishedRun(folder: string): Promise<string | undefined> {
  try {
    // Before the manifest, since a server writes its last one and then gives up the lock.
    const alive = isLocked(folder);
    const { status, reason } = standing.parse(JSON.parse(await readFile(join(folder, MANIFEST_FILE), 'utf8')));
    if (status === 'completed') return undefined;
    if (status === 'running')
      return `The run in ${folder} ${alive ? 'is still under way' : 'was interrupted, and its command resumes it'}.`;
    return `The run in ${folder} ${printable(status)}${reason ? ` (${printable(reason.replace(/\.$/, ''))})` : ''}.`;
  } catch {
    return undefined;
  }
}
