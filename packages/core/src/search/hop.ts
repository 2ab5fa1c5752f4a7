import type { Job } from '../job/job.js';
import { byteLengthOf, type TensorSpec } from '../tensor.js';

/** In a hop's result the optimizer's tensors follow the weights, with this before their names. */
export const STATE_PREFIX = 'optimizer/';

/** Adam with AMSGrad keeps three numbers for each weight. */
const MOST_SLOTS = 8;
const SPARE_BYTES = 1 << 12;

export function hops({ search }: Job): boolean {
  return search?.mode === 'hopping';
}

/** The order in which a configuration visits the parties in each round. `parties` is in name order. */
export function visitOrder<T>(parties: readonly T[], configuration: number): T[] {
  const first = configuration % parties.length;
  return [...parties.slice(first), ...parties.slice(0, first)];
}

/** A trainer may keep any optimizer state, so only its size can be checked before space is made for it. */
export function isPlausibleState(state: readonly TensorSpec[], weights: readonly TensorSpec[]): boolean {
  const bytes = (specs: readonly TensorSpec[]): number => specs.reduce((sum, spec) => sum + byteLengthOf(spec), 0);
  return bytes(state) <= MOST_SLOTS * bytes(weights) + SPARE_BYTES;
}
