import { join } from 'node:path';
import { z } from 'zod';
import { EntenteError, JsonFormat, makeFolder, removeTempFiles, SerialQueue, tensorsDigest, type Tensors } from '#core';
import { partyConstantsFolder, TensorStore } from '#protocol';
import { notInJob } from '../task-declined.js';

const LIST_FILE = 'constants.json';
/** The store can still hold an earlier run's, and a server is told only of what it has sent in this one. */
const listFile = new JsonFormat(1, z.object({ digests: z.array(z.string().regex(/^[0-9a-f]{64}$/)) }));

/** The tensors that stay the same throughout one run, in memory and on the party's disk. */
export class ConstantStore {
  readonly #held = new Map<string, Tensors>();
  readonly #writes = new SerialQueue({ haltOnError: true });
  #stored: Promise<void> = Promise.resolve();

  private constructor(
    private readonly store: TensorStore,
    private readonly runFolder: string,
    private readonly most: number,
  ) {}

  /** What is missing or damaged is left out, so the server sends it again. */
  static async open(stateFolder: string, runFolder: string, most: number): Promise<ConstantStore> {
    const constants = new ConstantStore(new TensorStore(partyConstantsFolder(stateFolder)), runFolder, most);
    await removeTempFiles(constants.store.folder);
    for (const digest of (await listFile.readIfSound(join(runFolder, LIST_FILE)))?.digests ?? []) {
      const tensors = await constants.store.get(digest);
      if (tensors) constants.#held.set(digest, tensors);
    }
    return constants;
  }

  get digests(): string[] {
    return [...this.#held.keys()];
  }

  /** Resolves once all that has been added is on the disk, and rejects if it cannot be. */
  get stored(): Promise<void> {
    return this.#stored;
  }

  get(digest: string): Tensors | undefined {
    return this.#held.get(digest);
  }

  /** Beyond the `most` that the job can need the oldest go, as when a server starts again with other columns. */
  add(digest: string, tensors: Tensors): void {
    if (this.most === 0) throw notInJob('constant tensors to be kept');
    if (tensorsDigest(tensors) !== digest) {
      throw new EntenteError('protocol', "The server's constant tensors do not match their digest. Tell its operator.");
    }
    if (this.#held.has(digest)) return;
    this.#held.set(digest, tensors);
    for (const old of this.digests.slice(0, -this.most)) this.#held.delete(old);
    const { digests } = this;
    this.#stored = this.#writes.run(async () => {
      await this.store.put(tensors, digest);
      await makeFolder(this.runFolder);
      await listFile.write(join(this.runFolder, LIST_FILE), { digests });
      await this.#keepOnly(digests);
    });
    // The next task reports it.
    this.#stored.catch(() => undefined);
  }

  async close(): Promise<void> {
    await this.#writes.run(() => this.#keepOnly(this.digests)).catch(() => undefined);
  }

  /** A kept model has its own link to its file. One that cannot be removed only takes room. */
  async #keepOnly(digests: readonly string[]): Promise<void> {
    for (const digest of await this.store.digests())
      if (!digests.includes(digest)) await this.store.remove(digest).catch(() => undefined);
  }
}
