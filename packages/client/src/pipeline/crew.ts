import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { z } from 'zod';
import { encodeMeta, EntenteError, formatAddress, jsonDigest, JsonFormat, VERSION } from '#core';
import type { Logger, ModelMeta } from '#core';
import type { SteeredTrainer, StageWorkers } from '#trainers';
import { RemoteStage, WorkerLost, type WorkerContact } from './remote-stage.js';

const CUTS_FILE = 'cuts.json';
/** By a digest of the net and the trainer's settings, since a search trains several in one run. */
const cutsFile = new JsonFormat(1, z.object({ cuts: z.record(z.string(), z.array(z.int().min(1)).min(1)) }));

const TIMEOUT_SECONDS = 600;
const HEARTBEAT_SECONDS = 5;
const [FIRST_PAUSE_MS, LONGEST_PAUSE_MS] = [100, 5000];

interface CrewSetup {
  readonly contacts: readonly WorkerContact[];
  readonly party: string;
  readonly meta: ModelMeta;
  /** The party's folder for this run. */
  readonly folder: string;
  readonly timeout: number | undefined;
  readonly log: Logger;
}

/** A party's workers, for one net. */
export class Crew implements StageWorkers {
  readonly addresses: readonly string[];
  readonly #timeout: number;

  constructor(private readonly setup: CrewSetup) {
    this.addresses = setup.contacts.map(({ address }) => formatAddress(address));
    this.#timeout = setup.timeout ?? TIMEOUT_SECONDS;
  }

  open(worker: number, { clocks, signal }: Parameters<StageWorkers['open']>[1]): Promise<RemoteStage> {
    const { contacts, party, meta } = this.setup;
    const plugins = meta.plugins.filter(({ kind }) => ['layer', 'loss', 'optimizer'].includes(kind));
    const open = {
      ententeVersion: VERSION,
      party,
      meta: encodeMeta({ ...meta, plugins }),
      clocks: [...clocks],
      heartbeatSeconds: Math.min(HEARTBEAT_SECONDS, this.#timeout / 12),
    };
    return RemoteStage.open(contacts[worker]!, { stage: worker + 2, open, patienceSeconds: this.#timeout }, signal);
  }

  async settleCuts(choose: () => Promise<readonly number[]>): Promise<readonly number[]> {
    const { folder, meta } = this.setup;
    const [path, key] = [join(folder, CUTS_FILE), jsonDigest([meta.nnDefine, meta.trainer])];
    const saved = (await cutsFile.read(path))?.cuts ?? {};
    if (saved[key]) return saved[key];
    const cuts = [...(await choose())];
    await cutsFile.write(path, { cuts: { ...saved, [key]: cuts } });
    return cuts;
  }

  /** The same trainer, which starts its round again when a worker is lost. A round is a pure function of its request. */
  persisting(trainer: SteeredTrainer): SteeredTrainer {
    const train: SteeredTrainer['train'] = async (request, charge) => {
      let furthest = 0;
      let outage: { since: number; pause: number } | undefined;
      const progress = (done: number, total: number): void => {
        // A worker that comes back only to fail at the same step again has not come back.
        if (done > furthest) [furthest, outage] = [done, undefined];
        request.progress(done, total);
      };
      for (;;) {
        try {
          return await trainer.train({ ...request, progress }, charge);
        } catch (error) {
          if (!(error instanceof WorkerLost)) throw error;
          if (!outage) this.setup.log.warn(`${error.message} Round ${request.round} starts again once it is back.`);
          outage ??= { since: performance.now(), pause: FIRST_PAUSE_MS };
          if (performance.now() - outage.since > this.#timeout * 1000) {
            const advice = `Gave up after ${this.#timeout} s (--worker-timeout). Start the worker, and run the same command again.`;
            throw new EntenteError('failed', `${error.message} ${advice}`, { cause: error });
          }
          await setTimeout(outage.pause, undefined, { signal: request.signal });
          outage.pause = Math.min(2 * outage.pause, LONGEST_PAUSE_MS, this.#timeout * 250);
        }
      }
    };
    return { ...trainer, train };
  }
}
