import { readFile } from 'node:fs/promises';
import { fileError, systemCode, type ErrorCode } from '../errors.js';

/** A file's bytes, or undefined if there is no such file. Any other fault of the path is explained under `code`. */
export async function readIfPresent(code: ErrorCode, path: string): Promise<Buffer | undefined> {
  try {
    return await readFile(path);
  } catch (error) {
    if (systemCode(error) === 'ENOENT') return undefined;
    throw fileError(code, path, error);
  }
}
