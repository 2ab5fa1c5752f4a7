import { createRequire } from 'node:module';
import { EntenteError, type ErrorCode } from './errors.js';
import { quote } from './text.js';

/** This release of Entente. */
export const VERSION = (createRequire(import.meta.url)('entente/package.json') as { version: string }).version;

/** How a key, a setting or a built-in plugin fails that only a later release has. */
const UNKNOWN: readonly ErrorCode[] = ['job', 'plugin'];

/** The same failure, with the advice to upgrade if `subject`, such as "The job", is from a later release than this. */
export function withUpgradeAdvice(error: unknown, subject: string, release: string): unknown {
  if (!(error instanceof EntenteError && UNKNOWN.includes(error.code))) return error;
  if (release.localeCompare(VERSION, 'en', { numeric: true }) <= 0) return error;
  const advice = `${subject} is from Entente ${quote(release)}, and may need more than ${VERSION} has. Upgrade Entente first.`;
  return new EntenteError(error.code, `${error.message} ${advice}`, { cause: error });
}
