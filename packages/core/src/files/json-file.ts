import type { z } from 'zod';
import { EntenteError, messageOf } from '../errors.js';
import { isRecord } from '../json.js';
import { parseSettings } from '../settings.js';
import { writeAtomic, type WriteOptions } from './atomic.js';
import { readIfPresent } from './read.js';

/** A kind of JSON file that Entente stores. Each carries a `format_version`. */
export class JsonFormat<T extends object> {
  constructor(
    private readonly version: number,
    private readonly schema: z.ZodType<T>,
  ) {}

  /** Returns undefined if there is no such file. */
  async read(path: string): Promise<T | undefined> {
    const bytes = await readIfPresent('folder', path);
    return bytes && this.parse(bytes.toString(), path);
  }

  /** For a file that can be made again. A newer one is still refused, so that it is not written over. */
  async readIfSound(path: string): Promise<T | undefined> {
    try {
      return await this.read(path);
    } catch (error) {
      if (isNewerFormat(error)) throw error;
      return undefined;
    }
  }

  parse(text: string, path: string): T {
    try {
      const stored: unknown = JSON.parse(text.replace(/^\uFEFF/, ''));
      if (!isRecord(stored) || typeof stored.format_version !== 'number') throw new Error('it has no format_version');
      const { format_version: version, ...content } = stored;
      if (version > this.version) throw newerFormat(path, version, this.version);
      return parseSettings(this.schema, content, '');
    } catch (error) {
      if (isNewerFormat(error)) throw error;
      const message = `${path} is damaged, or is not a file of Entente's (${messageOf(error)}). Restore it from a copy.`;
      throw new EntenteError('folder', message, { cause: error });
    }
  }

  text(content: T): string {
    return `${JSON.stringify({ format_version: this.version, ...content }, null, 2)}\n`;
  }

  async write(path: string, content: T, options?: WriteOptions): Promise<void> {
    await writeAtomic(path, this.text(content), options);
  }
}

function isNewerFormat(error: unknown): boolean {
  return error instanceof EntenteError && error.code === 'version';
}

export function newerFormat(path: string, found: number, known: number): EntenteError {
  return new EntenteError(
    'version',
    `${path} has format version ${found}, and this Entente reads up to ${known}. Upgrade Entente to open it.`,
  );
}
