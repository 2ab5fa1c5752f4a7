import { createRequire } from 'node:module';

/** This release of Entente. */
export const VERSION = (createRequire(import.meta.url)('entente/package.json') as { version: string }).version;
