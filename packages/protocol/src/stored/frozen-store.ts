import { statSync } from 'node:fs';
import { ModelHasher, SerialQueue, tensorsDigest, type Tensor, type Tensors } from '#core';
import { TensorStore } from './tensor-store.js';

interface Remembered {
  readonly digest: string;
  /** Changes when the file is deleted, replaced or written to. */
  readonly stamp: string | undefined;
  readonly tensors: readonly (readonly [name: string, WeakRef<Tensor>])[];
}

/**
 * The frozen weights that some checkpoints share. It remembers those that it last wrote or read, without keeping them
 * from being freed, so that a round neither hashes nor reads them again. Nobody may change them.
 */
export class FrozenStore {
  readonly files: TensorStore;
  readonly hasher = new ModelHasher();
  /** Two checkpoints that are written at once must not each write the file. */
  readonly #saves = new SerialQueue();
  #last: Remembered | undefined;

  /** `others` are folders that may hold the same weights, as for a `TensorStore`. */
  constructor(folder: string, others?: readonly string[]) {
    this.files = new TensorStore(folder, others);
  }

  /** Returns their digest once they are on the disk. A file that has been deleted or changed is written again. */
  save(frozen: Tensors): Promise<string> {
    return this.#saves.run(async () => {
      const last = this.#last;
      const isLast =
        last?.tensors.length === frozen.size &&
        [...frozen].every(
          ([name, tensor], i) => last.tensors[i]![0] === name && last.tensors[i]![1].deref() === tensor,
        );
      if (isLast && this.#isUnchanged(last)) return last.digest;
      const digest = tensorsDigest(frozen);
      if (last?.digest !== digest || !this.#isUnchanged(last)) await this.files.put(frozen, digest);
      this.#remember(digest, frozen);
      return digest;
    });
  }

  /** Throws if they are absent or damaged. */
  async load(digest: string): Promise<Tensors> {
    const last = this.#last;
    if (last?.digest === digest && this.#isUnchanged(last)) {
      const alive = last.tensors.flatMap(([name, ref]) => {
        const tensor = ref.deref();
        return tensor ? [[name, tensor] as const] : [];
      });
      if (alive.length === last.tensors.length) return new Map(alive);
    }
    const frozen = await this.files.read(digest);
    this.#remember(digest, frozen);
    return frozen;
  }

  #remember(digest: string, frozen: Tensors): void {
    const tensors = Array.from(frozen, ([name, tensor]) => [name, new WeakRef(tensor)] as const);
    this.#last = { digest, stamp: this.#stampOf(digest), tensors };
  }

  #isUnchanged({ digest, stamp }: Remembered): boolean {
    return stamp !== undefined && stamp === this.#stampOf(digest);
  }

  #stampOf(digest: string): string | undefined {
    const stats = statSync(this.files.pathOf(digest), { throwIfNoEntry: false, bigint: true });
    return stats && `${stats.ino} ${stats.size} ${stats.mtimeNs}`;
  }
}
