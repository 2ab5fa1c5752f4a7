import type { Tensors } from '#core';
import type { Dataset } from '#data';
import type { Round, TrainerSetup, TrainResult } from './plugin.js';
import type { Batches, CourseResult } from './run-epochs.js';
import type { LoopSettings } from './settings.js';
import type { StepHooks } from './step.js';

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

/** Trains for one round in the place of a `TrainingLoop`. */
export type TrainRound = (round: Round, options: LoopOptions) => Promise<LoopResult>;

/**
 * What a trainer gets for its data under privacy. It cannot be read. It gives a loop only as a function, so that the
 * trainer has no way to the rows behind that.
 */
export interface SealedData extends Dataset {
  /** Undefined unless this very data set is the setup's. */
  privateLoop(setup: TrainerSetup<LoopSettings>, hooks: StepHooks): TrainRound | undefined;
}

export function isSealed(data: Dataset): data is SealedData {
  return 'privateLoop' in data;
}
