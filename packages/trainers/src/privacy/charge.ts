import type { PrivacyCost } from '#core';

/** The secret key for some steps' sampling and noise, and the noise multiplier that was paid for. */
export interface Paid {
  readonly key: Uint8Array;
  readonly noise: number;
}

/**
 * Records a cost for good, with more noise if the run's `laterSteps` need that. `inputs` is a digest of all that the
 * trainer gave the loop. A key may be given twice only if those, the cost and the whole task are the same.
 */
export type Charge = (cost: PrivacyCost, inputs: string, laterSteps: number) => Promise<Paid>;
