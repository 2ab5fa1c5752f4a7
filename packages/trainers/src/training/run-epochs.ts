import { Random, type Tensors } from '#core';
import type { Model } from '../model/model.js';
import type { TrainingObserver } from './observer.js';

/** How an epoch is to be trained. */
export interface EpochTerms {
  readonly lr: number;
  /** The layers that callbacks hold frozen. */
  readonly frozen: readonly string[];
}

/** An epoch as a party's callbacks are told of it. */
export interface EpochFacts {
  /** The round's rate, before these callbacks' factors. */
  readonly lr: number;
  readonly weights: () => Tensors | Promise<Tensors>;
}

/** A party's callbacks in one round. */
export interface EpochHooks {
  /** Covers all that they go by, apart from the round and the training itself. */
  readonly digest: string;
  before(epoch: EpochFacts): Promise<EpochTerms>;
  /** Whether the round goes on. */
  after(epoch: EpochFacts & { readonly loss: number }): Promise<boolean>;
}

/** One epoch, as whoever takes its steps gets it. */
export interface EpochUnderWay extends EpochTerms {
  /** In the round, from 0. */
  readonly index: number;
  /** The net with those layers frozen. The same freezing gives the same object. */
  readonly model: Model;
  /** Call it with the losses of the steps just taken, and how many rows each had. */
  readonly report: (losses: Float32Array, rows: number) => void;
}

/** Steps on batches of equal size: step i takes `positions` from `i * size` up to `(i + 1) * size`. */
export interface Batches {
  readonly positions: Uint32Array;
  readonly size: number;
}

/** An epoch with its rows. */
export interface Epoch extends EpochUnderWay {
  readonly batches: readonly Batches[];
  /** For `batchTensors`, batch after batch. */
  readonly seeds: Random;
  /** For `data.read`. */
  readonly augment: Random;
}

/** The part of a loop that computes. */
export interface EpochWork<Epoch> {
  train(epoch: Epoch): Promise<void>;
  /** The model's tensors now. It is asked only if there are callbacks. */
  weights(): Tensors | Promise<Tensors>;
}

/** What a round's epochs came to. */
export interface CourseResult {
  /** Over the rows of the last epoch. */
  readonly loss: number;
  /** How many optimizer steps the round took. */
  readonly steps: number;
  /** By parameter: the learning rate, added up over the steps in which it was not frozen. */
  readonly rateSums: ReadonlyMap<string, number>;
}

interface EpochPlan {
  readonly round: EpochTerms & { readonly round: number; readonly progress: (done: number, total: number) => void };
  readonly model: Model;
  readonly epochs: number;
  readonly totalSteps: number;
  /** How many steps the rounds before were to take. */
  readonly earlierSteps: number;
  readonly observer: TrainingObserver | undefined;
  readonly callbacks: EpochHooks | undefined;
}

/** Leads through a round's epochs: asks the callbacks, keeps the counts, and tells whoever watches. */
export async function runEpochs(plan: EpochPlan, work: EpochWork<EpochUnderWay>): Promise<CourseResult> {
  const { round, totalSteps, earlierSteps, observer, callbacks } = plan;
  const facts = { lr: round.lr, weights: () => work.weights() };
  const rateSums = new Map(plan.model.trainable.map(({ name }) => [name, 0]));
  let [loss, steps] = [NaN, 0];
  for (let index = 0; index < plan.epochs; index++) {
    const { lr, frozen } = callbacks ? await callbacks.before(facts) : round;
    const model = plan.model.withFrozen(frozen);
    const place = { round: round.round, epoch: index + 1, lr };
    const total = { sum: 0, rows: 0, from: steps };
    const report = (losses: Float32Array, rows: number): void => {
      if (rows > 0) for (const value of losses) total.sum += value * rows;
      total.rows += losses.length * rows;
      observer?.steps?.({ ...place, firstStep: earlierSteps + steps + 1, losses });
      steps += losses.length;
      round.progress(steps, totalSteps);
    };
    await work.train({ index, lr, frozen, model, report });
    loss = total.sum / total.rows;
    for (const { name } of model.trainable) rateSums.set(name, rateSums.get(name)! + lr * (steps - total.from));
    observer?.epoch?.({ ...place, lastStep: earlierSteps + steps, loss });
    if (callbacks && !(await callbacks.after({ ...facts, loss }))) break;
  }
  return { loss, steps, rateSums };
}
