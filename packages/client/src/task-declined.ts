import { EntenteError } from '#core';

/** The party cannot answer this task, but stays for the next. The message ends "does not count, because ...". */
export class TaskDeclined extends EntenteError {}

/** For a server that asks for more than the job that it offered. */
export function notInJob(asked: string): EntenteError {
  return new EntenteError('protocol', `The server asks for ${asked}, which its job does not. Tell its operator.`);
}
