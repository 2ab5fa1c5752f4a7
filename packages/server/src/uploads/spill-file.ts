import { closeSync, openSync, readSync, unlinkSync, writeSync } from 'node:fs';
import { fileError, OWNER_ONLY_FILE } from '#core';

/** A scratch file. Its calls block, which is the back-pressure: the page cache takes a window in microseconds. */
export class SpillFile {
  readonly #descriptor: number;

  constructor(private readonly path: string) {
    this.#descriptor = this.#explained(() => openSync(path, 'w+', OWNER_ONLY_FILE));
    // Without a name, the file goes when the process does.
    unlinkSync(path);
  }

  write(bytes: Uint8Array, offset: number): void {
    for (let done = 0; done < bytes.length;) {
      done += this.#explained(() => writeSync(this.#descriptor, bytes, done, bytes.length - done, offset + done));
    }
  }

  read(into: Uint8Array, offset: number): Uint8Array {
    for (let done = 0; done < into.length;) {
      const count = readSync(this.#descriptor, into, done, Math.min(into.length - done, 2 ** 30), offset + done);
      if (count === 0) throw new Error(`${this.path} ends too early`);
      done += count;
    }
    return into;
  }

  close(): void {
    closeSync(this.#descriptor);
  }

  #explained<T>(action: () => T): T {
    try {
      return action();
    } catch (error) {
      throw fileError('folder', this.path, error);
    }
  }
}
