import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { fileError } from '#core';

/** More than any token. */
const MOST_TOKEN_BYTES = 4096;

/** From a file or else a variable. Never a flag's own value, which every user could read in the process list. */
export async function readToken(file: string | undefined, variable: string): Promise<string | undefined> {
  if (file === undefined) return process.env[variable] || undefined;
  const bytes = await buffer(createReadStream(file, { end: MOST_TOKEN_BYTES })).catch((error: unknown) => {
    throw fileError('usage', file, error);
  });
  // Windows PowerShell saves text as UTF-16.
  const { legacyHookDecode } = await import('@exodus/bytes/encoding-lite.js');
  return legacyHookDecode(bytes).trim();
}
