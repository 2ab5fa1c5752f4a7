import { isDeepStrictEqual } from 'node:util';
import { counted, EntenteError, listOf, type Tensors } from '#core';
import type { Optimizer } from '../optimizers/optimizer.js';
import { Epochs } from '../training/epochs.js';
import { TrainingLoop } from '../training/loop.js';
import type { Round, Trainer, TrainerSetup, TrainResult } from '../training/plugin.js';
import type { Epoch } from '../training/run-epochs.js';
import { measureCuts, possibleCuts } from './balance.js';
import type { StageConnection, StageWorkers } from './connection.js';
import { LossHead } from './loss-head.js';
import { Scheduler, type Placement } from './scheduler.js';
import {
  checkPipelineModel,
  checkPipelineNet,
  microbatchSizes,
  usesWorkers,
  type PipelineSettings,
} from './settings.js';
import { Stage } from './stage.js';

type Setup = TrainerSetup<PipelineSettings>;

/**
 * The built-in loop, with the later layers of the job's net on the party's workers if it names any. A batch is trained in
 * micro-batches with one step at its end (GPipe, Huang et al. 2019), and each stage takes turns at forward and backward
 * passes (Narayanan et al. 2021). Throws if the net cannot be trained so. Close it with the trainer that uses it.
 */
export async function openPipeline(setup: TrainerSetup<PipelineSettings>): Promise<Trainer> {
  const { job, model, data, settings, workers, runtime } = setup;
  if (!usesWorkers(settings)) return new TrainingLoop(setup);
  checkPipelineNet(job, settings, model.net);
  checkPipelineModel(model, settings);
  const head = new LossHead(model, runtime, await data.read(new Uint32Array(1)));
  if (!workers) return new TrainingLoop(setup);
  const addresses = workers.acquire();
  const needed = workersNeeded(setup, addresses);
  return needed > 0 ? new PipelineLoop(setup, { workers, addresses, needed, head }) : new TrainingLoop(setup);
}

function workersNeeded({ model, settings: { cuts }, log }: Setup, addresses: readonly string[]): number {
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

interface Parts {
  readonly workers: StageWorkers;
  readonly addresses: readonly string[];
  /** How many of them have work. */
  readonly needed: number;
  readonly head: LossHead;
}

class PipelineLoop implements Trainer {
  readonly #epochs: Epochs;
  /** The party's own stage, then the workers'. They last from round to round, with what they have compiled. */
  #connections: StageConnection[] = [];
  #stages: Placement[] | undefined;
  /** Those of the optimizer that the stages were set up with. */
  #clocks: readonly string[] = [];

  constructor(
    private readonly setup: Setup,
    private readonly parts: Parts,
  ) {
    this.#epochs = new Epochs(setup);
  }

  async train(round: Round): Promise<TrainResult> {
    const optimizer = this.setup.optimizer.resuming(this.setup.model.trainable, round.optimizerState);
    if (!isDeepStrictEqual(optimizer.clocks, this.#clocks)) await this.close();
    this.#clocks = optimizer.clocks;
    // Closing fails whatever is awaited, which may be a worker that says nothing.
    const stop = (): void => void this.close();
    round.signal.addEventListener('abort', stop);
    try {
      this.#stages ??= await this.#place(round, optimizer);
      return await this.#train(new Scheduler({ ...this.setup, optimizer }, this.#stages, this.parts.head), round);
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
    await Promise.all(this.#connections.map((connection) => connection.close()));
  }

  async #train(scheduler: Scheduler, round: Round): Promise<TrainResult> {
    const { model, data, settings } = this.setup;
    const weights = async (): Promise<Tensors> => scheduler.collect(false);
    const train = async (epoch: Epoch): Promise<void> => {
      await scheduler.freeze(epoch.model);
      for (const { positions, size } of epoch.batches) {
        data.expect?.(positions);
        for (let start = 0; start < positions.length; start += size) {
          round.signal.throwIfAborted();
          epoch.report(Float32Array.of(await scheduler.train(positions.subarray(start, start + size), epoch)), size);
        }
      }
    };
    await scheduler.begin(round);
    const parts = (rows: number): number[] => microbatchSizes(rows, settings.microbatches);
    const { loss } = await this.#epochs.run(round, { train, weights, parts });
    const all = [...(await scheduler.collect(true))];
    const names = new Set(model.tensors.map(({ name }) => name));
    return {
      loss,
      weights: new Map(all.filter(([name]) => names.has(name))),
      optimizerState: new Map(all.filter(([name]) => !names.has(name))),
    };
  }

  async #place(round: Round, optimizer: Optimizer): Promise<Placement[]> {
    const { model, runtime, settings, log } = this.setup;
    const { workers, addresses, needed } = this.parts;
    const bound = settings.clip_grad_value;
    const connections: StageConnection[] = [new Stage({ model, optimizer, runtime, bound, consumes: false })];
    this.#connections = connections;
    const connect = async (count: number): Promise<void> => {
      checkEnough(count, addresses);
      while (connections.length <= count)
        connections.push(await workers.open(connections.length - 1, { clocks: optimizer.clocks, bound }, round.signal));
      round.signal.throwIfAborted();
    };
    const measure = async (): Promise<number[]> => {
      await connect(needed);
      const [rows] = microbatchSizes(this.#epochs.batchSize, settings.microbatches);
      const { x } = await this.setup.data.read(new Uint32Array(rows!));
      const cuts = await measureCuts(connections, { model, optimizer, weights: round.weights, x });
      log.info(`Timed the layers on each machine, and chose cuts: [${cuts.join(', ')}].`);
      return cuts;
    };
    const cuts = settings.cuts === 'auto' ? await workers.resolveCuts(measure) : settings.cuts;
    if (cuts.length < needed)
      log.warn(
        `This run keeps its cuts, [${cuts.join(', ')}], so there is no work for ${listOf(addresses.slice(cuts.length, needed))}.`,
      );
    await connect(cuts.length);
    return [0, ...cuts].map((from, stage) => ({
      connection: connections[stage]!,
      from,
      to: cuts[stage] ?? model.net.length,
      lane: `stage ${stage + 1}${stage === 0 ? '' : ` at ${addresses[stage - 1]!}`}`,
    }));
  }
}
