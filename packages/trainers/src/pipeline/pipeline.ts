import { BUILT_IN, counted, EntenteError, listOf, type Tensors } from '#core';
import { defineTrainer, Epochs, TrainingLoop } from '../engine/index.js';
import type { Epoch, Round, Trainer, TrainerSetup, TrainResult } from '../engine/index.js';
import { measureCuts, possibleCuts } from './balance.js';
import { Chain, type Placement } from './chain.js';
import type { StageLink, StageWorkers } from './link.js';
import { LossHead } from './loss-head.js';
import { checkPipelineJob, checkPipelineModel, microbatchSizes, pipelineSettings, usesWorkers } from './settings.js';
import type { PipelineSettings } from './settings.js';
import { Stage } from './stage.js';

type Setup = TrainerSetup<PipelineSettings>;

/**
 * FedAvg with the net's later layers on other machines. A batch is trained in micro-batches with one step at its end
 * (GPipe, Huang et al. 2019), and each stage takes turns at forward and backward passes (Narayanan et al. 2021).
 */
export const pipeline = defineTrainer({
  name: 'pipeline',
  version: BUILT_IN,
  settings: pipelineSettings,
  check: checkPipelineJob,
  async create(setup) {
    const { model, data, settings, workers, runtime } = setup;
    if (usesWorkers(settings)) {
      checkPipelineModel(model, settings);
      const head = new LossHead(model, runtime, await data.read(new Uint32Array(1)));
      const needed = workers ? workersNeeded(setup, workers) : 0;
      if (workers && needed > 0) return new Pipeline(setup, { workers, needed, head });
    }
    const loop = new TrainingLoop(setup);
    return { train: (round) => loop.train(round) };
  },
});

function workersNeeded({ model, settings: { cuts }, log }: Setup, { addresses }: StageWorkers): number {
  if (addresses.length === 0) {
    log[cuts === 'auto' ? 'info' : 'warn']('This party names no --worker, so it runs the whole net itself.');
    return 0;
  }
  const needed = cuts === 'auto' ? Math.min(addresses.length, possibleCuts(model).length) : cuts.length;
  checkEnough(needed, addresses);
  const idle = addresses.slice(needed);
  if (idle.length > 0)
    log.warn(`The net has ${counted(needed + 1, 'stage')}, so there is no work for ${listOf(idle)}.`);
  return needed;
}

function checkEnough(needed: number, addresses: readonly string[]): void {
  if (needed <= addresses.length) return;
  throw new EntenteError(
    'usage',
    `The net is cut into ${needed + 1} stages, which takes ${counted(needed, 'worker')}, but this party names ${addresses.length}. Give a --worker for each cut, or none to run the whole net here.`,
  );
}

class Pipeline implements Trainer {
  readonly #epochs: Epochs;
  /** The party's own stage, then the workers'. They last from round to round, with what they have compiled. */
  #links: StageLink[] = [];
  #stages: Placement[] | undefined;

  constructor(
    private readonly setup: Setup,
    private readonly parts: { readonly workers: StageWorkers; readonly needed: number; readonly head: LossHead },
  ) {
    this.#epochs = new Epochs(setup);
  }

  async train(round: Round): Promise<TrainResult> {
    // Closing fails whatever is awaited, which may be a worker that says nothing.
    const stop = (): void => void this.close();
    round.signal.addEventListener('abort', stop);
    try {
      this.#stages ??= await this.#place(round);
      return await this.#train(new Chain(this.setup, this.#stages, this.parts.head), round);
    } catch (error) {
      // Passes may still be on their way, and none must reach the next attempt.
      await this.close();
      round.signal.throwIfAborted();
      throw error;
    } finally {
      round.signal.removeEventListener('abort', stop);
    }
  }

  async close(): Promise<void> {
    this.#stages = undefined;
    await Promise.all(this.#links.map((link) => link.close()));
  }

  async #train(chain: Chain, round: Round): Promise<TrainResult> {
    const { model, data, settings } = this.setup;
    const weights = async (): Promise<Tensors> => chain.collect(false);
    const train = async (epoch: Epoch): Promise<void> => {
      await chain.freeze(epoch.model);
      for (const { positions, size } of epoch.batches) {
        data.expect?.(positions);
        for (let start = 0; start < positions.length; start += size) {
          round.signal.throwIfAborted();
          epoch.report(Float32Array.of(await chain.train(positions.subarray(start, start + size), epoch)), size);
        }
      }
    };
    await chain.begin(round);
    const parts = (rows: number): number[] => microbatchSizes(rows, settings.microbatches);
    const { loss } = await this.#epochs.run(round, { train, weights, parts });
    const all = [...(await chain.collect(true))];
    const names = new Set(model.tensors.map(({ name }) => name));
    return {
      loss,
      weights: new Map(all.filter(([name]) => names.has(name))),
      optimizerState: new Map(all.filter(([name]) => !names.has(name))),
    };
  }

  async #place(round: Round): Promise<Placement[]> {
    const { model, optimizer, runtime, settings, log } = this.setup;
    const { workers, needed } = this.parts;
    const links = (this.#links = [
      new Stage({ model, optimizer, runtime, bound: settings.clip_grad_value, consumes: false }),
    ] as StageLink[]);
    const connect = async (count: number): Promise<void> => {
      checkEnough(count, workers.addresses);
      while (links.length <= count)
        links.push(await workers.open(links.length - 1, { clocks: optimizer.clocks, signal: round.signal }));
      round.signal.throwIfAborted();
    };
    const measure = async (): Promise<number[]> => {
      await connect(needed);
      const [rows] = microbatchSizes(this.#epochs.batchSize, settings.microbatches);
      const { x } = await this.setup.data.read(new Uint32Array(rows!));
      const cuts = await measureCuts(links, { model, optimizer, weights: round.weights, x });
      log.info(`Timed the layers on each machine, and chose cuts: [${cuts.join(', ')}].`);
      return cuts;
    };
    const cuts = settings.cuts === 'auto' ? await workers.settleCuts(measure) : settings.cuts;
    await connect(cuts.length);
    return [0, ...cuts].map((from, stage) => ({
      link: links[stage]!,
      from,
      to: cuts[stage] ?? model.net.length,
      lane: `stage ${stage + 1}${stage === 0 ? '' : ` at ${workers.addresses[stage - 1]!}`}`,
    }));
  }
}
