import { realpathSync, statSync } from 'node:fs';
import { join, sep } from 'node:path';

/** A file that a manifest names. Run folders are passed around, so neither a path nor a link may lead out of one. */
export function fileInside(folder: string, path: string): { real: string; bytes: number } | undefined {
  try {
    const real = realpathSync.native(join(folder, path));
    const stats = statSync(real);
    return real.startsWith(realpathSync.native(folder) + sep) && stats.isFile()
      ? { real, bytes: stats.size }
      : undefined;
  } catch {
    // It has been pruned since, or was left out of a copy.
    return undefined;
  }
}
