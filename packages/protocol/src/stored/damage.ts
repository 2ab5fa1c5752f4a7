import { DamagedFile, EntenteError } from '#core';

/** Whether reading failed because the file is damaged, as opposed to unreadable or too new. */
export function isDamage(error: unknown): error is EntenteError {
  return error instanceof EntenteError && error.cause instanceof DamagedFile;
}

/** For `catch`: a damaged file counts as absent, and any other failure is thrown again. */
export function unlessDamage(error: unknown): undefined {
  if (isDamage(error)) return undefined;
  throw error;
}
