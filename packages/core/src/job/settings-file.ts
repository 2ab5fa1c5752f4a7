import { messageOf, placed } from '../errors.js';
import type { Json } from '../json.js';
import { readJobText } from './text-file.js';

export interface SettingsFile {
  readonly value: Json;
  /** The keys of the section at a path, in the file's order. */
  readonly keysAt: (path: readonly string[]) => string[];
  /** Runs checks of the content, and puts the file and the line in front of a failure. */
  readonly within: <T>(action: () => T) => T;
}

/** Reads a JSON or YAML file that a person wrote. */
export async function readSettingsFile(path: string): Promise<SettingsFile> {
  const { JobDocument } = await import('./document.js');
  const document = new JobDocument(path, await readJobText(path));
  const within = <T>(action: () => T): T => {
    try {
      return action();
    } catch (error) {
      throw placed(document.placeOf(messageOf(error)), error);
    }
  };
  return { value: document.value, keysAt: document.keysAt, within };
}
