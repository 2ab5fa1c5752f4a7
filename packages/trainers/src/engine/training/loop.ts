import { counted, EntenteError, floatsOf, sizeOf, specsOf, type Random, type Tensor, type Tensors } from '#core';
import type { Rows } from '../../data/dataset.js';
import { Graph } from '../graph/graph.js';
import { misfit } from '../graph/shapes.js';
import { batchTensors } from '../net/batch.js';
import type { Program } from '../runtime/program.js';
import type { Round, TrainerSetup, TrainResult } from './plugin.js';
import { epochsIn, type LoopSettings } from './settings.js';
import { buildStep, feedPrefix, LOSS_OUTPUT, type StepHooks } from './step.js';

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

/** What changes from call to call. */
interface Progress {
  weights: Tensors;
  optimizerState: Tensors;
  steps: number;
}

/** The built-in loop: epochs of mini-batches, many steps to a call. Make one in `create`, and reuse it each round. */
export class TrainingLoop<Feed extends string = string> {
  readonly #compiled = new Map<string, Compiled>();
  readonly #batchSize: number;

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
    const graph = new Graph();
    const smallest = model.batch(graph, data.rows % this.#batchSize || this.#batchSize);
    model.forward(smallest.x, { weights: graph.inputs(model.tensors), seeds: smallest.seeds });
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
  async train(round: Round, options: LoopOptions<Feed> = {}): Promise<LoopResult> {
    const { model, optimizer, data, settings } = this.setup;
    const epochs = options.epochs?.length ?? epochsIn(round.round, settings);
    const stepsOf = ({ positions, size }: Batches): number => positions.length / size;
    const total =
      options.epochs?.flat().reduce((sum, batches) => sum + stepsOf(batches), 0) ??
      epochs * Math.ceil(data.rows / this.#batchSize);
    const now = {
      weights: round.weights,
      optimizerState: optimizer.startState(model.trainable, round.optimizerState),
      steps: 0,
    };
    let loss = NaN;
    for (let epoch = 0; epoch < epochs; epoch++) {
      const seeds = round.random.derive('seeds', epoch);
      let [sum, rows] = [0, 0];
      for (const batches of options.epochs?.[epoch] ?? this.epoch(round.random.derive('order', epoch))) {
        for await (const losses of this.#run(batches, now, { round, seeds, feeds: options.feeds ?? {} })) {
          for (const value of losses) sum += value * batches.size;
          round.progress(now.steps, total);
        }
        rows += batches.positions.length;
      }
      loss = sum / rows;
    }
    return { ...now, loss };
  }

  /** Runs the steps, a group at a time, and yields each group's losses. */
  async *#run(
    { positions, size }: Batches,
    now: Progress,
    o: { round: Round; seeds: Random; feeds: Readonly<Record<string, Tensors>> },
  ) {
    const { data, optimizer, model } = this.setup;
    if (!(size > 0 && positions.length % size === 0 && positions.every((position) => position < data.rows))) {
      throw new EntenteError(
        'plugin',
        `Batches of ${size} do not divide their ${counted(positions.length, 'position')}, or one is not a row. Check the trainer's epochs.`,
      );
    }
    if (positions.length === 0) return;
    const compiled = await this.#compile(size, positions, o.feeds);
    const fed = Object.entries(o.feeds).flatMap(([feed, tensors]) =>
      Array.from(tensors, ([name, tensor]) => [feedPrefix(feed) + name, tensor] as const),
    );
    const most = Math.ceil(CALL_VALUES / (size * sizeOf(model.schema.rowShape)));
    for (let start = 0; start < positions.length;) {
      o.round.signal.throwIfAborted();
      const steps = Math.min(compiled.stepsPerCall, most, (positions.length - start) / size);
      const rows = stacked(
        batchTensors(await data.read(positions.subarray(start, start + steps * size)), o.seeds),
        steps,
      );
      const began = performance.now();
      const outputs = await compiled.program.run(
        new Map([
          ...now.weights,
          ...now.optimizerState,
          ...optimizer.inputs(now.optimizerState, { lr: o.round.lr, steps }),
          ...fed,
          ...rows,
        ]),
      );
      compiled.stepsPerCall = Math.max(1, Math.floor((steps * CALL_MILLISECONDS) / (performance.now() - began)));
      now.weights = new Map(Array.from(now.weights, ([name, tensor]) => [name, outputs.get(name) ?? tensor]));
      now.optimizerState = optimizer.nextState(now.optimizerState, outputs, steps);
      now.steps += steps;
      start += steps * size;
      yield floatsOf(outputs, LOSS_OUTPUT);
    }
  }

  async #compile(rows: number, positions: Uint32Array, feeds: Readonly<Record<string, Tensors>>): Promise<Compiled> {
    const key = JSON.stringify([rows, Object.entries(feeds).map(([feed, tensors]) => [feed, specsOf(tensors)])]);
    const known = this.#compiled.get(key);
    if (known) return known;
    const { data, runtime } = this.setup;
    const like: Rows = await data.read(positions.subarray(0, 1));
    const program = await runtime.compileLoop(buildStep({ ...this.setup, hooks: this.hooks, rows, like, feeds }));
    const compiled = { program, stepsPerCall: 1 };
    this.#compiled.set(key, compiled);
    return compiled;
  }
}

/** Splits the row axis into steps and rows. */
function stacked(rows: Tensors, steps: number): [string, Tensor][] {
  return Array.from(rows, ([name, tensor]) => [
    name,
    { ...tensor, shape: [steps, tensor.shape[0]! / steps, ...tensor.shape.slice(1)] },
  ]);
}
