import { floatsOf, sizeOf, specsOf, type Random, type Tensors } from '#core';
import { HeldRows, type Rows } from '#data';
import { GarbageCollector } from '#engine';
import { batchTensors } from '../model/batch.js';
import type { Model } from '../model/model.js';
import type { Optimizer } from '../optimizers/optimizer.js';
import { privateLoopFor } from '../privacy/guard.js';
import type { PrivateLoop } from '../privacy/private-loop.js';
import type { Batches } from './batches.js';
import type { CourseResult } from './course.js';
import { Epochs, type Epoch } from './epochs.js';
import { Pacer } from './pacer.js';
import type { Round, TrainerSetup, TrainResult } from './plugin.js';
import type { LoopSettings } from './settings.js';
import { buildStep, fedTensors, LOSS_OUTPUT, type Feeds, type StepHooks } from './step.js';

/** What a trainer can change in one round of a `TrainingLoop`. */
export interface LoopOptions<Feed extends string = string> {
  /** Tensors for the hooks, which find them in `step.feeds`. */
  readonly feeds?: Readonly<Record<Feed, Tensors>>;
  /** The round's epochs, each as its batches in order, instead of those that the settings give. */
  readonly epochs?: readonly (readonly Batches[])[];
}

/** One round's result from a `TrainingLoop`. A trainer can return it as it is. */
export interface LoopResult extends TrainResult, CourseResult {
  readonly optimizerState: Tensors;
}

/** A round under way. */
interface Visit {
  readonly signal: AbortSignal;
  readonly feeds: Feeds;
  readonly optimizer: Optimizer;
  weights: Tensors;
  optimizerState: Tensors;
}

/** The built-in loop: epochs of mini-batches, many steps to a call. Make one in `create`, and reuse it each round. */
export class TrainingLoop<Feed extends string = string> {
  readonly #compiled = new Map<string, Pacer>();
  readonly #collector = new GarbageCollector();
  readonly #epochs: Epochs;
  /** Trains in this loop's place if the job has a `privacy` section. */
  readonly #private: PrivateLoop | undefined;

  /** Throws if the net cannot be trained in the batches that the settings give. */
  constructor(
    private readonly setup: TrainerSetup<LoopSettings>,
    private readonly hooks: StepHooks<Feed> = {},
  ) {
    this.#epochs = new Epochs(setup);
    this.#private = privateLoopFor(setup, hooks);
  }

  /** A usual epoch: every row once, shuffled by `random` or in file order, the short batch last. */
  epoch(random: Random): Batches[] {
    return this.#epochs.pass(random);
  }

  /** Trains for one round, starting from the round's weights and optimizer state. */
  async train(round: Round, { feeds, epochs }: LoopOptions<Feed> = {}): Promise<LoopResult> {
    if (this.#private) return this.#private.train(round, { feeds, epochs });
    const { model } = this.setup;
    const optimizer = this.setup.optimizer.resuming(model.trainable, round.optimizerState);
    const visit: Visit = {
      signal: round.signal,
      feeds: feeds ?? {},
      optimizer,
      weights: round.weights,
      optimizerState: optimizer.startState(model.trainable, round.optimizerState),
    };
    const train = async (epoch: Epoch): Promise<void> => {
      for (const batches of epoch.batches) await this.#run(batches, epoch, visit);
    };
    const course = await this.#epochs.run(
      round,
      { train, weights: () => visit.weights, parts: (rows) => [rows] },
      epochs,
    );
    return { ...course, weights: visit.weights, optimizerState: visit.optimizerState };
  }

  /** Runs the steps, a group at a time. */
  async #run({ positions, size }: Batches, epoch: Epoch, visit: Visit): Promise<void> {
    const { data } = this.setup;
    data.expect?.(positions);
    const pacer = await this.#compile(epoch.model, size, visit);
    for (let done = 0; done < positions.length;) {
      visit.signal.throwIfAborted();
      const group = positions.subarray(done, done + pacer.steps * size);
      const call = (rows: Rows): Promise<Float32Array> =>
        this.#call(pacer, { rows: batchTensors(rows, epoch.seeds), steps: group.length / size }, epoch, visit);
      epoch.report(
        await (data instanceof HeldRows
          ? data.lend(group, call)
          : Promise.resolve(data.read(group, epoch.augment)).then(call)),
        size,
      );
      done += group.length;
      pacer.tidy();
    }
  }

  async #call(
    pacer: Pacer,
    { rows, steps }: { rows: Tensors; steps: number },
    epoch: Epoch,
    visit: Visit,
  ): Promise<Float32Array> {
    const { optimizer } = visit;
    const inputs = new Map([
      ...visit.weights,
      ...visit.optimizerState,
      ...optimizer.inputs(visit.optimizerState, { lr: epoch.lr, steps }),
      ...fedTensors(visit.feeds),
    ]);
    const outputs = await pacer.call(inputs, rows, steps);
    visit.weights = new Map(Array.from(visit.weights, ([name, tensor]) => [name, outputs.get(name) ?? tensor]));
    visit.optimizerState = optimizer.nextState(visit.optimizerState, outputs, steps);
    return floatsOf(outputs, LOSS_OUTPUT);
  }

  async #compile(model: Model, rows: number, { feeds, optimizer }: Visit): Promise<Pacer> {
    const key = JSON.stringify([rows, model.frozenLayers, optimizer.clocks, specsOf(fedTensors(feeds))]);
    const known = this.#compiled.get(key);
    if (known) return known;
    const like = await this.setup.data.read(new Uint32Array(1));
    const step = buildStep({ ...this.setup, model, optimizer, hooks: this.hooks, rows, like, feeds });
    const program = await this.setup.runtime.compileLoop(step);
    const pacer = new Pacer(program, rows * sizeOf(model.schema.rowShape), this.#collector);
    this.#compiled.set(key, pacer);
    return pacer;
  }
}
