import { TRAIN, VALIDATE } from '../training/tasks.js';

/** One visit of a hopping model. Its optimizer's state is the task's `extra`, and comes back after the weights. */
export const HOP = { ...TRAIN, name: 'hop' } as const;

/** With `training_measures`: a tally of the training rows. */
export const MEASURE_TRAINING = { ...VALIDATE, name: 'measure-training' } as const;
