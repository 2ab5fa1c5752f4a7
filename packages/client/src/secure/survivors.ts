import { appendFile } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import { appendLine, EntenteError, fileError, wholeLines } from '#core';
import type { Contribution } from './contribution.js';

const FILE = 'survivors.jsonl';
const FORMAT_VERSION = 2;
const entrySchema = z.object({
  format_version: z.int().max(FORMAT_VERSION).optional(),
  sum: z.string(),
  configuration: z.int().optional(),
  take: z.int().default(0),
  /** Empty if the party has only masked its contribution. Others may have unmasked that sum without it. */
  survivors: z.array(z.string()).readonly(),
  /** A digest of what the party was given to work on. Format 1 has neither this nor `measures`. */
  given: z.string().optional(),
  measures: z.array(z.string()).readonly().optional(),
  digest: z.string(),
});

/** Whom a sum was unmasked with, and a digest of this party's contribution to it. */
type Entry = z.output<typeof entrySchema>;
export type Masked = Omit<Entry, 'survivors'>;
type Place = Pick<Entry, 'sum' | 'configuration'>;

const keyOf = ({ configuration = -1 }: Place, take: number): string => `${take} ${configuration}`;

/**
 * The survivors over which this party has helped to unmask each sum of a run. Tasks are deterministic, so two takes of
 * one sum over different parties would give a result away. A list therefore binds its take for good.
 * Configurations can differ in as little as a factor, so the first list binds that sum of all of them.
 */
export class Survivors {
  /** By sum: the list of its highest take. */
  readonly #bound = new Map<string, Entry>();
  /** By sum, then by take and place. */
  readonly #contributions = new Map<string, Map<string, Entry>>();
  readonly #retakenSteps = new Set<string>();
  #last: Entry | undefined;

  private constructor(
    private readonly path: string,
    private readonly isStep: (sum: string) => boolean,
  ) {}

  /** `isStep` picks the sums that all later tasks follow from. */
  static async open(runFolder: string, isStep: (sum: string) => boolean = () => false): Promise<Survivors> {
    const survivors = new Survivors(join(runFolder, FILE), isStep);
    await survivors.#load();
    return survivors;
  }

  of(sum: string): Entry | undefined {
    return this.#bound.get(sum);
  }

  contributionTo(place: Place, take: number): Entry | undefined {
    return this.#contributions.get(place.sum)?.get(keyOf(place, take));
  }

  /** Those of every configuration. */
  earlierTakes({ sum }: Place, take: number): Entry[] {
    return [...(this.#contributions.get(sum)?.values() ?? [])].filter((entry) => entry.take < take);
  }

  hasGoneBeyond(sum: string): boolean {
    return this.#bound.has(sum) && this.#last?.sum !== sum;
  }

  /**
   * Whether this contribution, as it is, could be cancelled against one to an earlier take. Once a step has been
   * retaken the run has other models, and its later sums differ from their earlier takes as any two steps do.
   */
  needsBlinding(contribution: Contribution, take: number): boolean {
    if (take === 0) return false;
    const { sum, given, blinded } = contribution;
    const hasParted = this.#retakenSteps.size > (this.#retakenSteps.has(sum) ? 1 : 0);
    if (blinded && !(hasParted && this.isStep(sum))) return true;
    return this.earlierTakes(contribution, take).some((entry) => (entry.given ? entry.given === given : !hasParted));
  }

  /** It binds nothing, so it is not worth a wait for the disk. */
  async noteMasked(masked: Masked): Promise<void> {
    if (this.contributionTo(masked, masked.take)?.digest === masked.digest) return;
    const entry = { ...masked, survivors: [] };
    await appendFile(this.path, `${lineOf(entry)}\n`).catch((error: unknown) => {
      throw fileError('folder', this.path, error);
    });
    this.#remember(entry);
  }

  /** Returns once the list is on the disk. */
  async bind(masked: Masked, survivors: readonly string[]): Promise<void> {
    if (this.contributionTo(masked, masked.take)?.survivors.length) return;
    const entry = { ...masked, survivors };
    await appendLine(this.path, lineOf(entry));
    this.#remember(entry);
  }

  async #load(): Promise<void> {
    // No share has left for a line that a crash tore.
    for (const [index, line] of (await wholeLines(this.path)).entries()) {
      try {
        this.#remember(entrySchema.parse(JSON.parse(line)));
      } catch (cause) {
        const message = `${this.path}, line ${index + 1}, is damaged or from a newer release. Restore the file, upgrade, or start a new run from this one's model.`;
        throw new EntenteError('folder', message, { cause });
      }
    }
  }

  /** Sums mostly have the same survivors, and then share one list in memory. */
  #remember(given: Entry): void {
    const known = this.#last?.survivors ?? [];
    const entry = sameList(given.survivors, known) ? { ...given, survivors: known } : given;
    const { sum, take } = entry;
    const contributions = this.#contributions.get(sum) ?? new Map<string, Entry>();
    this.#contributions.set(sum, contributions.set(keyOf(entry, take), entry));
    if (entry.survivors.length === 0) return;
    this.#bound.set(sum, (this.#last = entry));
    if (take > 0 && this.isStep(sum)) this.#retakenSteps.add(sum);
  }
}

function lineOf(entry: Entry): string {
  return JSON.stringify({ format_version: FORMAT_VERSION, ...entry });
}

export function sameList(a: readonly string[], b: readonly string[]): boolean {
  return a.length === b.length && a.every((name, i) => name === b[i]);
}
