import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { EntenteError, fileError } from '../errors.js';
import type { Logger } from '../log.js';

export const MAX_JOB_BYTES = 1 << 20;

/** A job file's text, whatever encoding and line ends it was saved with. */
export async function readJobText(path: string, log: Logger): Promise<string> {
  const bytes = await buffer(createReadStream(path, { end: MAX_JOB_BYTES })).catch((error: unknown) => {
    throw fileError('job', path, error);
  });
  if (bytes.length > MAX_JOB_BYTES) {
    throw new EntenteError('job', `${path} is larger than 1 MiB, the limit for a job. Check that it is the job file.`);
  }
  const unicode = decodeUnicode(bytes);
  // Without `stream`, some versions of Node decode Windows-1252 as Latin-1.
  const text = unicode ?? new TextDecoder('windows-1252').decode(bytes, { stream: true });
  if (/(?![\t\n\r])\p{Cc}/u.test(text)) {
    throw new EntenteError('job', `${path} is not plain text. Name a JSON or YAML job, saved as UTF-8.`);
  }
  if (unicode === undefined) log.warn(`${path} is not UTF-8, so it is read as Windows-1252.`);
  return text.replace(/\r+\n?/g, (ends) => (ends.endsWith('\n') ? '\n' : '\n'.repeat(ends.length)));
}

function decodeUnicode(bytes: Buffer): string | undefined {
  // A job starts with a byte order mark or with an ASCII character, half of which is zero in UTF-16.
  const start = bytes.toString('hex', 0, 2);
  const encoding = /^(fffe|..00)$/.test(start) ? 'utf-16le' : /^(feff|00..)$/.test(start) ? 'utf-16be' : 'utf-8';
  try {
    return new TextDecoder(encoding, { fatal: true }).decode(bytes);
  } catch {
    return undefined;
  }
}
