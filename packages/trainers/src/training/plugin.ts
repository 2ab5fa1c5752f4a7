import type {
  ExtraData,
  Job,
  JsonObject,
  Logger,
  Measures,
  Plugin,
  Random,
  Registry,
  Tensor,
  Tensors,
  TensorSpec,
} from '#core';
import type { Dataset, Rows } from '#data';
import type { Profile, Runtime } from '#engine';
import type { RoundDump } from '../debug/dump.js';
import type { Model } from '../model/model.js';
import type { Optimizer } from '../optimizers/optimizer.js';
import type { StageWorkers } from '../pipeline/connection.js';
import type { TrainingObserver } from './observer.js';
import type { EpochHooks } from './run-epochs.js';

/** What an algorithm depends on. A job that cannot give it is refused before training. */
export type Need = 'single-updates' | 'every-party' | 'plain-sgd' | 'averaging';

/** A tensor that travels beside the weights. The server may see only the sum of one that is declared `sum`. */
export interface ExtraSpec extends TensorSpec {
  readonly mode: 'sum' | 'individual';
}

/** What a trainer has for a whole run. */
export interface TrainerSetup<Settings = unknown> {
  readonly settings: Settings;
  readonly model: Model;
  readonly optimizer: Optimizer;
  readonly data: Dataset;
  readonly validation: Dataset | undefined;
  /** What is compiled with it is freed when the trainer closes. */
  readonly runtime: Runtime;
  /** As this party runs it. */
  readonly job: Job;
  readonly party: string;
  /** Stays at the party. */
  readonly log: Logger;
  /** @internal Set under `--profile`, which already shows reading, compiling and running. */
  readonly profile?: Profile | undefined;
  /** @internal A trainer uses them through `openPipeline`. */
  readonly workers?: StageWorkers | undefined;
}

/** What one round of training starts from. */
export interface TrainRequest {
  /** From 1. */
  readonly round: number;
  /** The global model. Its memory may go to the next round's, so return as `state` whatever is needed later. */
  readonly weights: Tensors;
  /** Empty for a new optimizer. */
  readonly optimizerState: Tensors;
  /** What this trainer returned as `state` in its last counted round. */
  readonly state: ExtraData;
  /** What the strategy sent. */
  readonly received: ExtraData;
  /** This party's weight in the mean: its rows, or 1. */
  readonly share: number;
  readonly signal: AbortSignal;
  readonly progress: (done: number, total: number) => void;
  /** @internal */
  readonly observer?: TrainingObserver | undefined;
}

/** One round, as a trainer gets it. */
export interface Round extends TrainRequest {
  /** The learning rate after the job's schedule and the server's callbacks. */
  readonly lr: number;
  /** The layers that callbacks hold frozen as the round begins. `model.withFrozen` gives the net to train. */
  readonly frozen: readonly string[];
  /** @internal With `local_steps`: which stretch of the party's batches is due, from 1. */
  readonly turn: number;
  /** @internal */
  readonly callbacks?: EpochHooks | undefined;
  /** @internal */
  readonly dump?: RoundDump | undefined;
  /** From the job's seed, the party's name and the round. Draw from nothing else, or a resumed run will differ. */
  readonly random: Random;
}

/** What a trainer returns from a round. */
export interface TrainResult {
  /** At least every tensor that is not frozen. */
  readonly weights: Tensors;
  /** This party's `train_loss`. */
  readonly loss: number;
  readonly optimizerState?: Tensors | undefined;
  /** Saved at the party, and handed back in its next round. */
  readonly state?: ExtraData | undefined;
  /** For the strategy: exactly the tensors that the plugin's `extras` declares. */
  readonly extras?: Tensors | undefined;
  readonly measures?: Measures | undefined;
  readonly summary?: JsonObject | undefined;
}

/** Does one party's training for a whole run. */
export interface Trainer {
  /** A pure function of the round: it keeps nothing but compiled graphs, and changes no tensor that it is given. */
  train(round: Round): Promise<TrainResult>;
  close?(): void | Promise<void>;
}

/** What a trainer's own `predict` is asked to score. */
export interface PredictRequest<Settings> {
  readonly model: Model;
  readonly runtime: Runtime;
  readonly settings: Settings;
  readonly weights: Tensors;
  /** The extra data that is saved with the weights. */
  readonly extra: ExtraData;
  readonly rows: Rows;
}

/** What `defineTrainer` makes. */
export interface TrainerPlugin<Settings = unknown> extends Plugin<'trainer', Settings> {
  readonly needs?: readonly Need[];
  /** The strategy that it must be paired with. */
  readonly strategy?: string;
  /** @internal Throws if it cannot run this job. It is asked before any data is read, at the server too. */
  check?(job: Job, settings: Settings, registry: Registry): void;
  /** The tensors that it sends beside the weights. */
  extras?(model: Model, settings: Settings): readonly ExtraSpec[];
  create(setup: TrainerSetup<Settings>): Trainer | Promise<Trainer>;
  /** Its own scores, in the shape of the usual ones, for validation and prediction. */
  predict?(request: PredictRequest<Settings>): Promise<Tensor<'float32'>>;
}

/** Adds a trainer that a job can name under `trainer`. */
export function defineTrainer<Settings>(plugin: Omit<TrainerPlugin<Settings>, 'kind'>): TrainerPlugin<Settings> {
  return { kind: 'trainer', ...plugin };
}
