import { z } from 'zod';
import { NOISE_RANGE } from './accountant.js';

export const DEFAULT_DELTA = 1e-5;

/** What a guarantee hides: any one row; where the job names a `group`, all of one person's rows; or all of a party's. */
export const PRIVACY_UNITS = ['row', 'person', 'party'] as const;
export type PrivacyUnit = (typeof PRIVACY_UNITS)[number];

/** `delta`, unless it lets one of so many rows or people show whole. Then it is a power of ten well below 1 / count. */
export function deltaFor(delta: number, count: number): number {
  return delta * count < 1 ? delta : Number(`1e-${Math.ceil(Math.log10(count)) + 1}`);
}

/** The two numbers of a guarantee, as a job's target and a policy's budget give them. */
export const guarantee = {
  epsilon: z.number().positive().describe("The guarantee's epsilon."),
  delta: z.number().positive().lt(1).default(DEFAULT_DELTA).describe("The guarantee's delta."),
};

/** A job's `privacy` section. */
export const privacySettings = z
  .strictObject({
    epsilon: guarantee.epsilon
      .optional()
      .describe('The most that a party spends in the run. It takes the least noise that keeps all rounds within it.'),
    delta: guarantee.delta.describe(
      'At the default, a party of 100,000 rows or more takes the largest power of ten up to a tenth of 1 / rows. It refuses any other value of 1 / rows or more, which could let a whole row show.',
    ),
    noise_multiplier: z
      .number()
      .min(NOISE_RANGE.least)
      .max(NOISE_RANGE.most)
      .optional()
      .describe("In place of epsilon: the noise's deviation over max_grad_norm."),
    max_grad_norm: z
      .number()
      .min(1e-6)
      .max(1e6)
      .default(1)
      .describe("The largest L2 norm of one row's gradient, over all layers together."),
    unit: z
      .literal('party')
      .optional()
      .describe(
        "With trainer: external. It hides all of a party's data, by clipping its whole update to max_grad_norm and adding noise.",
      ),
    public_scaling: z
      .boolean()
      .default(false)
      .describe(
        "Lets the exact sums behind the columns' means and deviations leave the parties, outside the guarantee.",
      ),
  })
  .refine(
    ({ epsilon, noise_multiplier: noise }) => (epsilon === undefined) !== (noise === undefined),
    'give either epsilon, from which the noise follows, or noise_multiplier.',
  );

export type PrivacySettings = z.output<typeof privacySettings>;

/** Rounded up, since a smaller epsilon is a stronger claim. */
export function formatEpsilon(epsilon: number): string {
  return (Math.ceil(epsilon * 1000) / 1000).toFixed(3);
}
