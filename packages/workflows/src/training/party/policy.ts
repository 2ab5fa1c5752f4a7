import { z } from 'zod';
import { commonPolicySchema, policyRefusal, type CommonPolicy } from '#client';
import { quote, type Job } from '#core';
import { freezeScopeOf, Model } from '#trainers';

/** The policy's keys for jobs that have a net, and the common ones that mean more there. */
export const NET_POLICY_KEYS = {
  max_parameters: commonPolicySchema.shape.max_parameters.describe(
    'The most values in the model. In a search, a larger configuration fails alone.',
  ),
  secure_aggregation: commonPolicySchema.shape.secure_aggregation.describe(
    'true refuses an unmasked job. false allows one, and callbacks in the trainer that freeze layers.',
  ),
  min_peers: commonPolicySchema.shape.min_peers.describe(
    'The party sits out any sum with fewer others, and allows any with as many. It refuses an unmasked job, and callbacks in the trainer that freeze shared layers.',
  ),
  trainers: z.array(z.string()).optional().describe('The only trainers, in every configuration of a search too.'),
  party_settings: z
    .boolean()
    .optional()
    .describe('true allows a job whose settings differ from party to party, and false refuses it.'),
  tallies: z
    .boolean()
    .optional()
    .describe(
      "true allows tallies of held-out or training rows. With false the party still holds its share out and trains as usual, but sends no tally, and refuses an evaluation and a search's training_measures.",
    ),
  dump: z.boolean().optional().describe('true allows a dump. false lets the job run without writing one.'),
  max_dump_megabytes: z
    .number()
    .positive()
    .optional()
    .describe("The most that one run's dump may fill: 1024 by default. A search's configurations share it equally."),
};

export type NetPolicy = CommonPolicy & z.output<z.ZodObject<typeof NET_POLICY_KEYS>>;

/** `trained` are the jobs that the party would train: a search's configurations, or else the job itself. */
export function checkNetPolicy(policy: NetPolicy, job: Job, trained: readonly Job[]): void {
  const { trainers, privacy } = policy;
  if (policy.party_settings === false && Object.keys(job.party_settings).length > 0) {
    throw policyRefusal('party_settings', 'its settings differ from party to party');
  }
  if (privacy && job.privacy?.public_scaling && !privacy.public_scaling) {
    throw policyRefusal('privacy', "its public_scaling asks for the columns' exact means and deviations");
  }
  const stranger = trainers && trained.find(({ trainer }) => !trainers.includes(trainer.name));
  if (stranger) throw policyRefusal('trainers', `it runs the trainer ${quote(stranger.trainer.name)}`);
}

/** A server could have the others hold a layer frozen, by naming old states, and so leave this party alone in its sum. */
export function checkOwnFreezing({ min_peers: fewest }: NetPolicy, job: Job, net: Model): void {
  if (fewest === undefined) return;
  const { model, trainer } = freezeScopeOf(job, net);
  if (model.withFrozen(trainer.layers).shared.length === model.shared.length) return;
  throw policyRefusal(
    'min_peers',
    'callbacks in its trainer can freeze shared layers, whose sums may then have fewer peers',
  );
}
