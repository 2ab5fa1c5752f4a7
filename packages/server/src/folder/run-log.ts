import { closeSync, openSync, writeSync } from 'node:fs';
import { join } from 'node:path';
import { Writable } from 'node:stream';
import { setImmediate } from 'node:timers/promises';
import { createLogger, fileError, LOG_FILE, loggerFrom, OWNER_ONLY_FILE, type Logger } from '#core';

export interface RunLog {
  /** Writes to the file and to the caller's logger. */
  readonly log: Logger;
  /** Writes to the file alone. */
  readonly fileOnly: Logger;
  close(): Promise<void>;
}

export function openRunLog(folder: string, other: Logger): RunLog {
  const path = join(folder, LOG_FILE);
  let descriptor: number | undefined;
  try {
    descriptor = openSync(path, 'a', OWNER_ONLY_FILE);
  } catch (error) {
    throw fileError('folder', path, error);
  }
  const stream = new Writable({
    write(line: Buffer, _, done) {
      try {
        if (descriptor !== undefined) writeSync(descriptor, line);
      } catch {
        // On a full disk the next commit stops the run, and says why on standard error.
      }
      done();
    },
  });
  const fileOnly = createLogger({ format: 'dated', stream });
  return {
    fileOnly,
    log: loggerFrom((level, message, fields) => {
      fileOnly[level](message, fields);
      other[level](message, fields);
    }),
    async close() {
      // winston hands entries on through a stream, a moment later.
      await setImmediate();
      if (descriptor !== undefined) closeSync(descriptor);
      descriptor = undefined;
    },
  };
}
