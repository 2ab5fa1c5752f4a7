import { createRequire } from 'node:module';
import { dirname, join } from 'node:path';

const ROOT = dirname(createRequire(import.meta.url).resolve('entente/package.json'));

/** A file of the installed package. The caller's own URL cannot find it: tests run the source, and users a bundle. */
export function packagePath(...parts: readonly string[]): string {
  return join(ROOT, ...parts);
}
