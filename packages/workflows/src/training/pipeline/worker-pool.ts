import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { backoffMs, EntenteError, JsonFormat, VERSION, type Logger, type ModelMeta } from '#core';
import { encodeMeta, formatAddress } from '#protocol';
import type { RetriedRound, StageOptions, StageWorkers } from '#trainers';
import { RemoteStage, WorkerLost, type WorkerContact } from './remote-stage.js';

const CUTS_FILE = 'cuts.json';
const cutsFile = new JsonFormat(1, z.object({ cuts: z.array(z.int().min(1)).min(1) }));

const TIMEOUT_SECONDS = 600;
const HEARTBEAT_SECONDS = 5;
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [100, 5000];
/** A worker that is lost so often in a round that gets no further is failing at the work itself. */
const MOST_SETBACKS = 3;

interface WorkerPoolSetup {
  readonly contacts: readonly WorkerContact[];
  readonly party: string;
  readonly meta: ModelMeta;
  /** The party's folder for this run, or for this configuration of a search. */
  readonly folder: string;
  readonly timeout: number | undefined;
  readonly log: Logger;
}

/** A party's workers, for one net. */
export class WorkerPool implements StageWorkers {
  readonly #timeout: number;
  #engaged = false;

  constructor(private readonly setup: WorkerPoolSetup) {
    this.#timeout = setup.timeout ?? TIMEOUT_SECONDS;
  }

  acquire(): readonly string[] {
    this.#engaged = true;
    return this.setup.contacts.map(({ address }) => formatAddress(address));
  }

  open(worker: number, { clocks, bound }: StageOptions, signal: AbortSignal): Promise<RemoteStage> {
    const { contacts, party, meta } = this.setup;
    const plugins = meta.plugins.filter(({ kind }) => ['layer', 'loss', 'optimizer'].includes(kind));
    const open = {
      ententeVersion: VERSION,
      party,
      meta: encodeMeta({ ...meta, plugins }),
      clocks: [...clocks],
      clipGradValue: bound,
      heartbeatSeconds: Math.min(HEARTBEAT_SECONDS, this.#timeout / 12),
    };
    return RemoteStage.open(contacts[worker]!, { stage: worker + 2, open, patienceSeconds: this.#timeout }, signal);
  }

  async resolveCuts(choose: () => Promise<readonly number[]>): Promise<readonly number[]> {
    const path = join(this.setup.folder, CUTS_FILE);
    const saved = await cutsFile.read(path);
    if (saved) return saved.cuts;
    const cuts = [...(await choose())];
    await cutsFile.write(path, { cuts });
    return cuts;
  }

  /** Call it once the trainer is open. */
  warnIfIdle(): void {
    if (this.setup.contacts.length > 0 && !this.#engaged)
      this.setup.log.warn("The job's trainer does not cut the net, so this party's workers stay idle.");
  }

  async retrying<T>(request: RetriedRound, attempt: (progress: RetriedRound['progress']) => Promise<T>): Promise<T> {
    let [furthest, setbacks] = [0, 0];
    let outage: { since: number; failures: number } | undefined;
    const progress = (done: number, total: number): void => {
      outage = undefined;
      if (done > furthest) [furthest, setbacks] = [done, 0];
      request.progress(done, total);
    };
    for (;;) {
      try {
        return await attempt(progress);
      } catch (error) {
        if (!(error instanceof WorkerLost)) throw error;
        const failure = (why: string): EntenteError =>
          new EntenteError('failed', `${error.message} ${why}, and run the same command again.`, { cause: error });
        if (!outage) {
          if (++setbacks > MOST_SETBACKS)
            throw failure(`It was lost ${setbacks} times before step ${furthest + 1} was done. See why in its log`);
          this.setup.log.warn(`${error.message} Round ${request.round} starts again once it is back.`);
          outage = { since: performance.now(), failures: 0 };
        }
        if (performance.now() - outage.since > this.#timeout * 1000)
          throw failure(`Gave up after ${this.#timeout} s (--worker-timeout). Start the worker`);
        const backoff = { firstMs: FIRST_PAUSE_MS, longestMs: Math.min(LONGEST_PAUSE_MS, this.#timeout * 250) };
        await setTimeout(backoffMs(++outage.failures, backoff), undefined, { signal: request.signal });
      }
    }
  }
}
