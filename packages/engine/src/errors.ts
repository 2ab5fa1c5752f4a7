import { EntenteError } from '#core';

/** The error for a net, loss or setting that cannot work as it is written. */
export function invalidJob(message: string): EntenteError {
  return new EntenteError('job', message);
}
