import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import { z } from 'zod';
import {
  EntenteError,
  KeyedQueue,
  makeFolder,
  namesIn,
  NO_EXTRA_DATA,
  parseSettings,
  removeTempFiles,
  systemCode,
  VERSION,
  type ModelMeta,
  type Tensors,
} from '#core';
import {
  FrozenStore,
  isTensorFile,
  readCheckpoint,
  removeUnusedFrozen,
  unlessUnusable,
  writeCheckpoint,
} from '#protocol';
import { RESTING_FOLDER } from './search-file.js';

const measures = z.record(z.string(), z.number());

const visitSchema = z.object({
  party: z.string(),
  rows: z.number(),
  loss: z.number(),
  measures,
  own: measures,
  saved_state: z.boolean(),
});

const notesSchema = z.object({
  /** In this round so far. */
  visits: z.array(visitSchema),
  /** What the server's callbacks ask of this round. */
  steering: z.object({ lrFactor: z.number(), frozen: z.array(z.string()) }),
  /** For each party that keeps a state: the round whose state this round starts from, and all that it must keep. */
  states: z.array(z.tuple([z.string(), z.object({ last: z.int(), keep: z.array(z.int()) })])),
});

export type Visit = z.output<typeof visitSchema>;

/** A model on its way through a round. */
export interface HoppingModel extends Readonly<z.output<typeof notesSchema>> {
  readonly weights: Tensors;
  readonly optimizerState: Tensors;
}

export interface Place {
  readonly configuration: number;
  readonly round: number;
}

/**
 * The models between two hops, on the disk, so that memory does not grow with their number. A hop is a pure function of
 * the model and of a state that the party keeps until the round counts, so a file that is lost only repeats some.
 */
export class HopStore {
  /** Those that are still being written, and can move on meanwhile. */
  readonly #unsaved = new Map<string, HoppingModel>();
  readonly #writes = new KeyedQueue<number>({ haltOnError: true });

  private constructor(
    private readonly folder: string,
    private readonly runId: string,
    private readonly frozen: FrozenStore,
  ) {}

  static async open(searchFolder: string, runId: string, frozenFolders: readonly string[]): Promise<HopStore> {
    const folder = join(searchFolder, RESTING_FOLDER);
    await makeFolder(folder);
    await removeTempFiles(folder);
    return new HopStore(folder, runId, new FrozenStore(folder, frozenFolders));
  }

  /** For each configuration, the visits made after its `closed` rounds. What does not follow on from those is deleted. */
  async survey(closed: readonly number[], parties: number): Promise<number[]> {
    const names = (await namesIn(this.folder)).filter((name) => !isTensorFile(name));
    const unused = new Set(names.map((name) => join(this.folder, name)));
    const visits: number[] = [];
    for (const [configuration, rounds] of closed.entries()) {
      let made = 0;
      for (let round = rounds + 1; made === (round - rounds - 1) * parties; round++) {
        const place = { configuration, round };
        const model = unused.has(this.#path(place)) ? await this.get(place).catch(unlessUnusable) : undefined;
        if (!model) break;
        unused.delete(this.#path(place));
        made += model.visits.length;
      }
      visits.push(made);
    }
    for (const path of unused) await rm(path, { force: true });
    await removeUnusedFrozen(this.frozen.files);
    return visits;
  }

  async get(place: Place): Promise<HoppingModel | undefined> {
    const path = this.#path(place);
    const unsaved = this.#unsaved.get(path);
    if (unsaved) return unsaved;
    try {
      const { weights, optimizerState, notes } = await readCheckpoint(path, this.frozen);
      return { ...parseSettings(notesSchema, notes, path, 'folder'), weights, optimizerState };
    } catch (error) {
      if (error instanceof EntenteError && systemCode(error.cause) === 'ENOENT') return undefined;
      throw error;
    }
  }

  /** `frozen` names the weights that never change. `get` has it at once. This resolves when it is on the disk and out of memory. */
  async put(
    place: Place,
    { meta, frozen }: { meta: ModelMeta; frozen: ReadonlySet<string> },
    model: HoppingModel,
  ): Promise<void> {
    const { weights, optimizerState, ...notes } = model;
    const { round } = place;
    const path = this.#path(place);
    const facts = { runId: this.runId, ententeVersion: VERSION, lossHistory: [], bestRound: round, converged: false };
    this.#unsaved.set(path, model);
    await this.#writes.run(place.configuration, () =>
      writeCheckpoint(
        path,
        { ...facts, meta, round, weights, optimizerState, extra: NO_EXTRA_DATA, notes },
        { frozen: { names: frozen, store: this.frozen } },
      ),
    );
    if (this.#unsaved.get(path) === model) this.#unsaved.delete(path);
  }

  remove(place: Place): Promise<void> {
    return this.#writes.run(place.configuration, () => rm(this.#path(place), { force: true }));
  }

  #path({ configuration, round }: Place): string {
    return join(this.folder, `configuration-${configuration}-round-${round}.entente`);
  }
}
