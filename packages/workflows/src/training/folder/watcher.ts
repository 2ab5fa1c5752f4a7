import { messageOf, type Checkpoint, type Logger } from '#core';
import type { RoundRecord } from './history.js';
import type { Manifest } from './manifest.js';

export interface CommittedRound {
  readonly record: RoundRecord;
  /** Its tensors may be most of the server's memory, so they are not to be kept beyond the next round. */
  readonly checkpoint: Checkpoint;
  /** The checkpoint's file, relative to the run folder. */
  readonly file: string;
}

/** Follows a run folder. A watcher that throws is reported in the log, and never stops the run. */
export interface FolderWatcher {
  /** A round now counts. The next one waits for this call, so slow work is only started here. */
  committed?(round: CommittedRound): void;
  /** `train_result.json` has been rewritten. Rounds that come fast share one rewrite. */
  published?(manifest: Manifest): void;
  /** The run has ended and its exports are complete. The last manifest waits for this, and names what it leaves. */
  concluding?(manifest: Manifest): Promise<void> | void;
  /** The last manifest is on the disk. The folder stays open until this is done. */
  concluded?(manifest: Manifest): Promise<void> | void;
}

export class Watchers {
  readonly #all: FolderWatcher[] = [];

  constructor(private readonly log: Logger) {}

  add(watcher: FolderWatcher): void {
    this.#all.push(watcher);
  }

  /** Calls each watcher at once, and resolves when all are done. It never rejects. */
  async tell(call: (watcher: FolderWatcher) => Promise<void> | void): Promise<void> {
    const guarded = async (watcher: FolderWatcher): Promise<void> => {
      try {
        await call(watcher);
      } catch (error) {
        this.log.warn(`A record of the run is incomplete: ${messageOf(error)}`);
      }
    };
    await Promise.all(this.#all.map(guarded));
  }
}
