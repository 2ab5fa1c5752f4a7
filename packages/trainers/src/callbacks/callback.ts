import type { Job, Json, Logger, Measures, Tensors } from '#core';
import type { Model } from '../model/model.js';

/** What a callback has for a whole run. */
export interface CallbackSetup<Settings = unknown> {
  readonly settings: Settings;
  /** The layers that it may freeze and unfreeze: those that its entry in the job lists, or the one that brought it. */
  readonly layers: readonly string[];
  /** Which way is better, for a measure that the plugin `watches`. */
  readonly direction: (measure: string) => 'lower' | 'higher';
  readonly model: Model;
  /** In the trainer, as this party runs it. */
  readonly job: Job;
  /** The server's, or the party's own. */
  readonly log: Logger;
}

/** The start or the end of a round at the server, or of an epoch in the trainer. */
export interface Moment {
  /** From 1. */
  readonly round: number;
  /** From 1: the round at the server; in the trainer, the party's epoch, counted over the whole run. */
  readonly count: number;
  /** What this callback last returned as `state`. Keep nothing anywhere else, or a resumed run will differ. */
  readonly state: Json | undefined;
  /** The rate with the schedule and every factor so far. At the server, that of the job's own optimizer. */
  readonly lr: number;
  /** This callback's own factor in it. */
  readonly lrFactor: number;
  /** The layers that the callbacks on this side hold frozen. */
  readonly frozen: readonly string[];
  /** The model now. Change no tensor. */
  readonly weights: () => Tensors | Promise<Tensors>;
}

/** What a callback is told after an epoch. */
export interface EpochEnd extends Moment {
  /** `train_loss`, unless privacy withholds it, and the validation's measures if it ran. They can be NaN. */
  readonly measures: Measures;
}

/** Its `measures` also hold those of the trainer and the strategy. */
export interface RoundEnd extends EpochEnd {
  /** Those that counted. */
  readonly parties: readonly string[];
  /** Those that did not count because their training ended in NaN or an infinity. */
  readonly diverged: readonly string[];
  /** How many of `parties` voted to stop. */
  readonly stopVotes: number;
}

/** What a callback wants. Whatever it leaves out stays as it is. */
export interface Decision {
  /** Plain data. It is saved with the round. */
  readonly state?: Json | undefined;
  /** This callback's factor on the learning rate from now on. */
  readonly lrFactor?: number | undefined;
  readonly freeze?: readonly string[] | undefined;
  readonly unfreeze?: readonly string[] | undefined;
  /** After a round or an epoch: why the run should end. In the trainer it ends the party's round, and is its vote. */
  readonly stop?: string | undefined;
  /** After an epoch: ends the party's round without a vote. */
  readonly endRound?: boolean | undefined;
}

/** Each hook is a pure function of its moment. The server calls those for rounds, the trainer those for epochs. */
export interface Callback {
  beforeRound?(moment: Moment): CallbackAnswer;
  afterRound?(moment: RoundEnd): CallbackAnswer;
  beforeEpoch?(moment: Moment): CallbackAnswer;
  afterEpoch?(moment: EpochEnd): CallbackAnswer;
}

/** What a callback's hook returns. Undefined changes nothing. */
export type CallbackAnswer = Decision | undefined | Promise<Decision | undefined>;
