import { createHash } from 'node:crypto';
import type * as ort from 'onnxruntime-node';

/** A use of a compiled graph. The graph is freed with its last one. */
export interface Lease {
  run(
    feeds: ort.InferenceSession.FeedsType,
    options: ort.InferenceSession.RunOptions,
  ): Promise<ort.InferenceSession.ReturnType>;
  release(): Promise<void>;
}

/** Compiles equal graphs once. A search's configurations often differ only in what is fed, such as the learning rate. */
export class SharedSessions {
  readonly #byDigest = new Map<string, { session: Promise<ort.InferenceSession>; leases: number }>();

  async lease(graph: Uint8Array, compile: () => Promise<ort.InferenceSession>): Promise<Lease> {
    const digest = createHash('sha256').update(graph).digest('hex');
    const shared = this.#byDigest.get(digest) ?? { session: compile(), leases: 0 };
    this.#byDigest.set(digest, shared);
    shared.leases++;
    const isLast = (): boolean => --shared.leases === 0 && this.#byDigest.delete(digest);
    const session = await shared.session.catch((error: unknown) => {
      isLast();
      throw error;
    });
    return {
      run: (feeds, options) => session.run(feeds, options),
      release: () => (isLast() ? session.release() : Promise.resolve()),
    };
  }
}
