import { join } from 'node:path';
import { z } from 'zod';
import { appendLine, EntenteError, wholeLines } from '#core';

const FILE = 'survivors.jsonl';
const entrySchema = z.object({
  sum: z.string(),
  configuration: z.int().optional(),
  part: z.string().optional(),
  survivors: z.array(z.string()).readonly(),
  digest: z.string(),
});

/** Whom a sum was confirmed with, and a digest of this party's contribution to it. */
type Entry = z.output<typeof entrySchema>;
type Place = Pick<Entry, 'sum' | 'configuration' | 'part'>;

const keyOf = ({ sum, configuration = -1, part = '' }: Place): string => `${configuration} ${part} ${sum}`;

/**
 * The survivor list that this party has confirmed for each sum of a run. Training is deterministic, so two sums of one
 * round over different parties would give an update away. An entry is therefore never changed or removed.
 * A search's configurations can differ in as little as a factor, so the first list binds that round of all of them.
 */
export class Survivors {
  readonly #bySum = new Map<string, Entry>();
  readonly #digests = new Map<string, string>();
  #last: readonly string[] = [];

  private constructor(private readonly path: string) {}

  static async open(runFolder: string): Promise<Survivors> {
    const survivors = new Survivors(join(runFolder, FILE));
    await survivors.#load();
    return survivors;
  }

  of(sum: string): Entry | undefined {
    return this.#bySum.get(sum);
  }

  digestOf(place: Place): string | undefined {
    return this.#digests.get(keyOf(place));
  }

  /** Returns once the list is on the disk. */
  async save(entry: Entry): Promise<void> {
    if (this.#digests.has(keyOf(entry))) return;
    await appendLine(this.path, JSON.stringify(entry));
    this.#remember(entry);
  }

  async #load(): Promise<void> {
    // A line that a crash tore was never signed.
    for (const [index, line] of (await wholeLines(this.path)).entries()) {
      try {
        this.#remember(entrySchema.parse(JSON.parse(line)));
      } catch (cause) {
        const message = `${this.path}, line ${index + 1}, is damaged. Restore the file, or start a new run from this one's model.`;
        throw new EntenteError('folder', message, { cause });
      }
    }
  }

  /** Rounds mostly have the same survivors, and then share one list in memory. */
  #remember(entry: Entry): void {
    if (!sameList(entry.survivors, this.#last)) this.#last = entry.survivors;
    this.#bySum.set(entry.sum, { ...entry, survivors: this.#last });
    this.#digests.set(keyOf(entry), entry.digest);
  }
}

export function sameList(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((name, i) => name === b[i]);
}
