/** Some steps in a row, on batches of one size and at one rate. */
export interface StepsReport {
  readonly round: number;
  /** In the round, from 1. */
  readonly epoch: number;
  /** The first one's number in the run, from 1, had the party taken every planned step of every round before. */
  readonly firstStep: number;
  /** The job's loss on each step's batch. Under privacy it is NaN for a sample without rows. */
  readonly losses: Float32Array;
  readonly lr: number;
}

export interface EpochReport {
  readonly round: number;
  /** In the round, from 1. */
  readonly epoch: number;
  /** Its last step's number, counted as `firstStep` is. */
  readonly lastStep: number;
  /** The mean over its rows. */
  readonly loss: number;
  readonly lr: number;
}

/**
 * Watches a party's training, and cannot change it. It hears the true losses even under privacy, so it must keep them
 * at the party. A round that is trained again is reported again, with the same numbers.
 */
export interface TrainingObserver {
  steps?(report: StepsReport): void;
  epoch?(report: EpochReport): void;
}
