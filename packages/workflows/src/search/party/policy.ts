import { z } from 'zod';
import { policyRefusal } from '#client';
import { hops, type Job } from '#core';
import type { NetPolicy } from '../../training/party/policy.js';

/** The policy's keys for searches. */
export const SEARCH_POLICY_KEYS = {
  hopping: z.boolean().optional().describe('true allows a hopping search, and false refuses it.'),
  max_configurations: z
    .int()
    .min(1)
    .optional()
    .describe('The largest search. Each configuration tells the server more about the data.'),
};

export type SearchPolicy = NetPolicy & z.output<z.ZodObject<typeof SEARCH_POLICY_KEYS>>;

export function checkSearchPolicy(policy: SearchPolicy, job: Job, configurations: number): void {
  if (policy.hopping === false && hops(job)) {
    throw policyRefusal(
      'hopping',
      "its models hop, which shows this party's trained weights to the server and the next party",
    );
  }
  if (configurations > (policy.max_configurations ?? Infinity)) {
    throw policyRefusal('max_configurations', `it searches ${configurations} configurations`);
  }
  if (policy.tallies === false && job.search?.training_measures) {
    throw policyRefusal('tallies', 'training_measures needs tallies of its rows');
  }
}
