import { z } from 'zod';
import {
  counted,
  EntenteError,
  guarantee,
  hops,
  jobDigest,
  listOf,
  parseSettings,
  partyName,
  quote,
  readSettingsFile,
  sizeOf,
  type DataDescription,
  type Job,
  type Logger,
  type TensorSpec,
} from '#core';
import { keyOf, sourcesOf, type CategoryLimits } from '#data';
import { freezeScopeOf, type Model } from '#trainers';

const sha256 = z.string().regex(/^[0-9a-f]{64}$/i, 'must be 64 hexadecimal digits.');

export const JOB_KINDS = ['train', 'evaluate', 'search'] as const;

export function kindOf({ search, rounds }: Job): (typeof JOB_KINDS)[number] {
  if (search) return 'search';
  return rounds === 0 ? 'evaluate' : 'train';
}

const policySchema = z.strictObject({
  kinds: z.array(z.enum(JOB_KINDS)).optional().describe('The only kinds of job. It allows each without approval.'),
  max_parameters: z
    .int()
    .min(1)
    .optional()
    .describe('The most values in the model. In a search, a larger configuration fails alone.'),
  trainers: z.array(z.string()).optional().describe('The only trainers, in every configuration of a search too.'),
  columns: z
    .array(z.coerce.string())
    .optional()
    .describe(
      'The only columns that a job may use, with its label, its weight and the sources of its dates. It allows them in any role.',
    ),
  job_digests: z.array(sha256).optional().describe('The only jobs that the party accepts. They need no approval.'),
  secure_aggregation: z
    .boolean()
    .optional()
    .describe('true refuses an unmasked job. false allows one, and callbacks in the trainer that freeze layers.'),
  hopping: z.boolean().optional().describe('true allows a hopping search, and false refuses it.'),
  max_configurations: z
    .int()
    .min(1)
    .optional()
    .describe('The largest search. Each configuration tells the server more about the data.'),
  min_peers: z
    .int()
    .min(1)
    .optional()
    .describe(
      'The party sits out any sum with fewer others, and allows any with as many. It refuses an unmasked job, and callbacks in the trainer that freeze shared layers.',
    ),
  peers: z
    .record(partyName, sha256)
    .optional()
    .describe(
      "By name, the key fingerprints of the only parties that it masks with, whatever the server's CA certifies. It refuses an unmasked job.",
    ),
  party_measures: z
    .boolean()
    .optional()
    .describe(
      "true allows a job to ask for the party's own measures. false withholds them, and refuses an unmasked job.",
    ),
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
  privacy: z
    .strictObject({
      ...guarantee,
      public_scaling: z.boolean().optional().describe('Accepts jobs with privacy.public_scaling.'),
    })
    .optional()
    .describe('Refuses a job without differential privacy, and is the budget for all jobs together.'),
  dump: z.boolean().optional().describe('true allows a dump. false lets the job run without writing one.'),
  max_dump_megabytes: z
    .number()
    .positive()
    .optional()
    .describe("The most that one run's dump may fill: 1024 by default. A search's configurations share it equally."),
  max_categories: z
    .int()
    .min(1)
    .optional()
    .describe('No value is named of a column that has more: 20 by default. --max-categories goes first.'),
  min_category_rows: z
    .int()
    .min(1)
    .optional()
    .describe('The smallest cell for naming a category or class. --min-category-rows goes first.'),
  smallest_cell: z
    .int()
    .min(1)
    .optional()
    .describe(
      'The fewest rows, or people, that the party tells anything about: 10 by default. --smallest-cell goes first.',
    ),
});

/** What a party refuses, and what it allows without approval. A key that is left out leaves that to its consent. */
export type Policy = z.output<typeof policySchema>;

export function parsePolicy(input: unknown): Policy {
  return parseSettings(policySchema, input, '', 'policy');
}

/** Reads a policy from JSON or YAML. */
export async function readPolicy(path: string): Promise<Policy> {
  const { value, within } = await readSettingsFile(path);
  return within(() => parsePolicy(value));
}

/** How much of its data a party with this policy describes. */
export function limitsOf(policy: Policy): CategoryLimits {
  const { max_categories: maxCategories, min_category_rows: minCategoryRows, smallest_cell: smallestCell } = policy;
  return { maxCategories, minCategoryRows, smallestCell };
}

/** `trained` are the jobs that the party would train: a search's configurations, or else the job itself. */
export function checkJob(policy: Policy, job: Job, trained: readonly Job[] = [job]): void {
  const { trainers, job_digests: digests } = policy;
  if (policy.kinds && !policy.kinds.includes(kindOf(job))) throw refusal('kinds', `its kind is ${kindOf(job)}`);
  if (policy.party_settings === false && Object.keys(job.party_settings).length > 0) {
    throw refusal('party_settings', 'its settings differ from party to party');
  }
  if (policy.hopping === false && hops(job)) {
    throw refusal(
      'hopping',
      "its models hop, which shows this party's trained weights to the server and the next party",
    );
  }
  if (trained.length > (policy.max_configurations ?? Infinity)) {
    throw refusal('max_configurations', `it searches ${trained.length} configurations`);
  }
  if (policy.tallies === false && (job.rounds === 0 || job.search?.training_measures)) {
    throw refusal('tallies', `${job.rounds === 0 ? 'rounds: 0' : 'training_measures'} needs tallies of its rows`);
  }
  // A server that sees single updates sees the party's loss too, and its peers no longer matter.
  const insisting =
    policy.party_measures === false
      ? 'party_measures'
      : (['secure_aggregation', 'min_peers', 'peers'] as const).find((key) => policy[key]);
  if (insisting && !job.secure_aggregation) throw refusal(insisting, 'it runs without secure aggregation');
  if (policy.privacy && !job.privacy) throw refusal('privacy', 'it runs without differential privacy');
  if (policy.privacy && job.privacy?.public_scaling && !policy.privacy.public_scaling) {
    throw refusal('privacy', "its public_scaling asks for the columns' exact means and deviations");
  }
  const stranger = trainers && trained.find(({ trainer }) => !trainers.includes(trainer.name));
  if (stranger) throw refusal('trainers', `it runs the trainer ${quote(stranger.trainer.name)}`);
  if (digests && !namesJob(policy, job)) throw refusal('job_digests', `its digest is ${jobDigest(job)}`);
}

/** A policy that lists a job's digest consents to all of it. */
export function namesJob(policy: Policy, job: Job): boolean {
  return listsDigest(policy, jobDigest(job));
}

export function listsDigest({ job_digests: digests = [] }: Policy, digest: string): boolean {
  return digests.some((listed) => listed.toLowerCase() === digest);
}

/** The reason goes to the server, so it counts the columns outside the policy and does not name them. */
export function checkColumns({ columns }: Policy, job: Job, description: DataDescription, log: Logger): void {
  if (!columns) return;
  const allowed = new Set(columns.map(keyOf));
  const { weight } = job.dataset;
  const used = [
    ...new Set(description.columns.flatMap(sourcesOf)),
    description.label,
    typeof weight === 'string' ? weight : '',
  ];
  const outside = used.filter((name) => name !== '' && !allowed.has(keyOf(name)));
  if (outside.length === 0) return;
  log.warn(`The job uses ${listOf(outside.map(quote))}, which the policy's columns do not list.`);
  throw refusal('columns', `it uses ${counted(outside.length, 'column')} that the party has not allowed`);
}

/** `tensors` are the net's, or those that the server is about to send. */
export function checkSize({ max_parameters: most = Infinity }: Policy, tensors: readonly TensorSpec[]): void {
  const values = tensors.reduce((sum, { shape }) => sum + sizeOf(shape), 0);
  if (values <= most) return;
  throw refusal('max_parameters', `its model holds ${counted(values, 'value')}, and the limit is ${most}`);
}

/** A server could have the others hold a layer frozen, by naming old states, and so leave this party alone in its sum. */
export function checkOwnFreezing({ min_peers: fewest }: Policy, job: Job, net: Model): void {
  if (fewest === undefined) return;
  const { model, trainer } = freezeScopeOf(job, net);
  if (model.withFrozen(trainer.layers).shared.length === model.shared.length) return;
  throw refusal('min_peers', 'callbacks in its trainer can freeze shared layers, whose sums may then have fewer peers');
}

function refusal(key: keyof Policy, fault: string): EntenteError {
  return new EntenteError(
    'policy',
    `The party's policy refuses this job: ${fault}. Change the job, or the policy's ${key}.`,
  );
}
