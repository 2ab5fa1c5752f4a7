import { counted, EntenteError, floatsOf, sizeOf, specsOf, type Random, type Tensor, type Tensors } from '#core';
import { Graph } from '../graph/graph.js';
import { misfit } from '../graph/shapes.js';
import { batchTensors } from '../net/batch.js';
import { privateLoopFor } from '../privacy/guard.js';
import type { PrivateLoop } from '../privacy/private-loop.js';
import { Sweeper } from '../runtime/garbage.js';
import type { Program } from '../runtime/program.js';
import type { Round, TrainerSetup, TrainResult } from './plugin.js';
import { epochsIn, type LoopSettings } from './settings.js';
import { buildStep, feedPrefix, LOSS_OUTPUT, type Feeds, type StepHooks } from './step.js';

/** Steps on batches of equal size: step i takes `positions` from `i * size` up to `(i + 1) * size`. */
export interface Batches {
  readonly positions: Uint32Array;
  readonly size: number;
}

export interface LoopOptions<Feed extends string = string> {
  /** Tensors for the hooks, which find them in `step.feeds`. */
  readonly feeds?: Readonly<Record<Feed, Tensors>>;
  /** The round's epochs, each as its batches in order, instead of those that the settings give. */
  readonly epochs?: readonly (readonly Batches[])[];
}

export interface LoopResult extends TrainResult {
  readonly optimizerState: Tensors;
  /** How many optimizer steps the round took. */
  readonly steps: number;
}

/** A call into the runtime blocks the thread and holds its rows in memory, so it is kept within these. */
const CALL_MILLISECONDS = 120;
const CALL_VALUES = 2 ** 20;

/** A compiled step, and how many of them fit in one call. Grouping never changes a result. */
interface Compiled {
  readonly program: Program;
  stepsPerCall: number;
}

/** A round under way. */
interface Visit {
  readonly round: Round;
  readonly feeds: Feeds;
  readonly totalSteps: number;
  weights: Tensors;
  optimizerState: Tensors;
  steps: number;
}

/** The built-in loop: epochs of mini-batches, many steps to a call. Make one in `create`, and reuse it each round. */
export class TrainingLoop<Feed extends string = string> {
  readonly #compiled = new Map<string, Compiled>();
  readonly #sweeper = new Sweeper();
  readonly #batchSize: number;
  /** Trains in this loop's place if the job has a `privacy` section. */
  readonly #private: PrivateLoop | undefined;

  /** Throws if the net cannot be trained in the batches that the settings give. */
  constructor(
    private readonly setup: TrainerSetup<LoopSettings>,
    private readonly hooks: StepHooks<Feed> = {},
  ) {
    const { model, data, settings, job } = setup;
    if (model.trainable.length === 0)
      throw misfit('nn_define has nothing to train. Add a layer with weights, or unfreeze one.');
    if (epochsIn(job.rounds, settings) < 1) {
      const rounds = Math.ceil(settings.total_epochs! / settings.local_epochs);
      throw misfit(
        `trainer.total_epochs: they are used up after ${counted(rounds, 'round')}, but the job has ${job.rounds}. Raise them, or lower rounds.`,
      );
    }
    this.#batchSize = settings.batch_size === -1 ? data.rows : Math.min(settings.batch_size, data.rows);
    this.#private = privateLoopFor(setup, hooks);
    if (data.rows % this.#batchSize === 1 || this.#batchSize === 1) {
      // A layer that cannot train on one row says so now, rather than at the end of the first epoch.
      const graph = new Graph();
      const { x, seeds } = model.batch(graph, 1);
      model.forward(x, { weights: graph.inputs(model.tensors), seeds });
    }
  }

  /** One epoch as the settings have it: every row once, shuffled by `random` or in file order, the short batch last. */
  epoch(random: Random): Batches[] {
    const { data, settings } = this.setup;
    const order = settings.shuffle ? random.permutation(data.rows) : new Uint32Array(data.rows).map((_, i) => i);
    const short = data.rows % this.#batchSize;
    const full = { positions: order.subarray(0, data.rows - short), size: this.#batchSize };
    return short === 0 ? [full] : [full, { positions: order.subarray(-short), size: short }];
  }

  /** Trains for one round, starting from the round's weights and optimizer state. */
  async train(round: Round, { feeds, epochs: given }: LoopOptions<Feed> = {}): Promise<LoopResult> {
    if (this.#private) return this.#private.train(round, { feeds, epochs: given });
    const { model, optimizer, data, settings } = this.setup;
    const epochs = given?.length ?? epochsIn(round.round, settings);
    const visit: Visit = {
      round,
      feeds: feeds ?? {},
      totalSteps: given ? countSteps(given.flat(), data.rows) : epochs * Math.ceil(data.rows / this.#batchSize),
      weights: round.weights,
      optimizerState: optimizer.startState(model.trainable, round.optimizerState),
      steps: 0,
    };
    let loss = NaN;
    for (let epoch = 0; epoch < epochs; epoch++) {
      const seeds = round.random.derive('seeds', epoch);
      const total = { sum: 0, rows: 0 };
      for (const batches of given?.[epoch] ?? this.epoch(round.random.derive('order', epoch))) {
        for (const value of await this.#run(batches, visit, seeds)) total.sum += value * batches.size;
        total.rows += batches.positions.length;
      }
      loss = total.sum / total.rows;
    }
    return { weights: visit.weights, optimizerState: visit.optimizerState, steps: visit.steps, loss };
  }

  /** Runs the steps, a group at a time, and gives each one's loss. */
  async #run({ positions, size }: Batches, visit: Visit, seeds: Random): Promise<Float32Array> {
    const losses = new Float32Array(positions.length / size);
    const most = Math.ceil(CALL_VALUES / (size * sizeOf(this.setup.model.schema.rowShape)));
    for (let done = 0; done < losses.length;) {
      const compiled = await this.#compile(size, visit.feeds);
      visit.round.signal.throwIfAborted();
      const steps = Math.min(compiled.stepsPerCall, most, losses.length - done);
      losses.set(
        await this.#call(
          compiled,
          { positions: positions.subarray(done * size, (done + steps) * size), size },
          visit,
          seeds,
        ),
        done,
      );
      done += steps;
      visit.round.progress(visit.steps, visit.totalSteps);
      this.#sweeper.sweepIfDue();
    }
    return losses;
  }

  async #call(compiled: Compiled, { positions, size }: Batches, visit: Visit, seeds: Random): Promise<Float32Array> {
    const { data, optimizer } = this.setup;
    const steps = positions.length / size;
    const rows = batchTensors(await data.read(positions), seeds);
    const inputs = new Map([
      ...visit.weights,
      ...visit.optimizerState,
      ...optimizer.inputs(visit.optimizerState, { lr: visit.round.lr, steps }),
    ]);
    for (const [name, tensor] of rows) inputs.set(name, inSteps(tensor, steps));
    for (const [feed, tensors] of Object.entries(visit.feeds)) {
      for (const [name, tensor] of tensors) inputs.set(feedPrefix(feed) + name, tensor);
    }
    const began = performance.now();
    const outputs = await compiled.program.run(inputs);
    const milliseconds = performance.now() - began;
    compiled.stepsPerCall = Math.max(1, Math.floor((steps * CALL_MILLISECONDS) / milliseconds));
    this.#sweeper.note([...rows.values(), ...outputs.values()], milliseconds);
    visit.weights = new Map(Array.from(visit.weights, ([name, tensor]) => [name, outputs.get(name) ?? tensor]));
    visit.optimizerState = optimizer.nextState(visit.optimizerState, outputs, steps);
    visit.steps += steps;
    return floatsOf(outputs, LOSS_OUTPUT);
  }

  async #compile(rows: number, feeds: Feeds): Promise<Compiled> {
    const key = JSON.stringify([rows, Object.entries(feeds).map(([feed, tensors]) => [feed, specsOf(tensors)])]);
    const known = this.#compiled.get(key);
    if (known) return known;
    const like = await this.setup.data.read(new Uint32Array(1));
    const program = await this.setup.runtime.compileLoop(
      buildStep({ ...this.setup, hooks: this.hooks, rows, like, feeds }),
    );
    const compiled = { program, stepsPerCall: 1 };
    this.#compiled.set(key, compiled);
    return compiled;
  }
}

/** The number of steps in a trainer's own batches, which are checked on the way. */
function countSteps(all: readonly Batches[], rows: number): number {
  return all.reduce((steps, { positions, size }) => {
    if (
      Number.isInteger(size) &&
      size > 0 &&
      positions.length % size === 0 &&
      positions.every((position) => position < rows)
    ) {
      return steps + positions.length / size;
    }
    const fault = `Batches of ${size} do not divide their ${counted(positions.length, 'position')}, or a position is not a row.`;
    throw new EntenteError('plugin', `${fault} Check the epochs that the trainer gives the loop.`);
  }, 0);
}

/** Splits the row axis into steps and rows. */
function inSteps(tensor: Tensor, steps: number): Tensor {
  return { ...tensor, shape: [steps, tensor.shape[0]! / steps, ...tensor.shape.slice(1)] };
}
