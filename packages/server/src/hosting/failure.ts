import { EntenteError, messageOf, type Ending } from '#core';
import type { RunStore } from '../folder/run-store.js';

/** An error whose message can quote the server's own data, so the run folder gets another `reason` in its place. */
export class ConfidentialError extends EntenteError {
  constructor(
    readonly reason: string,
    cause: EntenteError,
  ) {
    super(cause.code, cause.message, { cause });
  }
}

/** Once a store is open its manifest says that the run is under way, so a failure must be put there too. */
export async function recordingFailure<T>(store: Pick<RunStore, 'conclude'>, step: () => T | Promise<T>): Promise<T> {
  try {
    return await step();
  } catch (error) {
    await store.conclude(endingOf(error));
    throw error;
  }
}

export function endingOf(error: unknown): Ending {
  const stopped = error instanceof EntenteError && (error.code === 'stopped' || error.code === 'disk');
  // The reason goes into the report and to trackers.
  const reason = error instanceof ConfidentialError ? error.reason : messageOf(error);
  return { status: stopped ? 'stopped' : 'failed', reason };
}
