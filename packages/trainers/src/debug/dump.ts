import type { Tensors } from '#core';
import type { Dataset } from '#data';
import { Model } from '../model/model.js';
import type { ProbedStep } from './probe.js';

/** A party's dump of one net's training. */
export interface Dump {
  beginRound(start: { readonly round: number; readonly weights: Tensors }): Promise<RoundDump>;
}

/** The dump of one round. */
export interface RoundDump {
  /**
   * The steps to dump, from 1 and rising, out of so many. Only the first loop to ask that trains the job's net on the
   * party's data gets any.
   */
  claim(loop: { readonly model: Model; readonly data: Dataset }, totalSteps: number): readonly number[];
  write(step: number, probed: ProbedStep): Promise<void>;
  /** Call it once the round has been trained. */
  end(): Promise<void>;
}
