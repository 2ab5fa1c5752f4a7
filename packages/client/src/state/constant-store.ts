import { join } from 'node:path';
import { z } from 'zod';
import { EntenteError, JsonFormat, makeFolder, removeTempFiles, SerialQueue, tensorsDigest, type Tensors } from '#core';
import { partyConstantsFolder, TensorStore } from '#protocol';

const LIST_FILE = 'constants.json';
/** The store is shared by all runs, and a server is told only of what it has sent in this one. */
const listFile = new JsonFormat(1, z.object({ digests: z.array(z.string().regex(/^[0-9a-f]{64}$/)) }));

/** The tensors that stay the same throughout one run, in memory and on the party's disk. */
export class ConstantStore {
  readonly #held = new Map<string, Tensors>();
  readonly #writes = new SerialQueue({ haltOnError: true });
  #stored: Promise<void> = Promise.resolve();

  private constructor(
    private readonly store: TensorStore,
    private readonly runFolder: string,
  ) {}

  /** What is missing or damaged is left out, so the server sends it again. */
  static async open(stateFolder: string, runFolder: string): Promise<ConstantStore> {
    const constants = new ConstantStore(new TensorStore(partyConstantsFolder(stateFolder)), runFolder);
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

  add(digest: string, tensors: Tensors): void {
    if (tensorsDigest(tensors) !== digest) {
      throw new EntenteError('protocol', "The server's constant tensors do not match their digest. Tell its operator.");
    }
    if (this.#held.has(digest)) return;
    this.#held.set(digest, tensors);
    const { digests } = this;
    this.#stored = this.#writes.run(async () => {
      await this.store.put(tensors, digest);
      await makeFolder(this.runFolder);
      await listFile.write(join(this.runFolder, LIST_FILE), { digests });
    });
    // The next task reports it.
    this.#stored.catch(() => undefined);
  }
}
