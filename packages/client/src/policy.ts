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
import { reachOf, type Model } from '#trainers';

const sha256 = z.string().regex(/^[0-9a-f]{64}$/i, 'must be 64 hexadecimal digits.');

export const JOB_KINDS = ['train', 'evaluate', 'search'] as const;

export function kindOf({ search, rounds }: Job): (typeof JOB_KINDS)[number] {
  if (search) return 'search';
  return rounds === 0 ? 'evaluate' : 'train';
}

const policySchema = z.strictObject({
  kinds: z.array(z.enum(JOB_KINDS)).optional(),
  max_parameters: z.int().min(1).optional(),
  trainers: z.array(z.string()).optional(),
  columns: z.array(z.coerce.string()).optional(),
  job_digests: z.array(sha256).optional(),
  secure_aggregation: z.boolean().optional(),
  hopping: z.boolean().optional(),
  max_configurations: z.int().min(1).optional(),
  min_peers: z.int().min(1).optional(),
  peers: z.record(partyName, sha256).optional(),
  party_measures: z.boolean().optional(),
  party_settings: z.boolean().optional(),
  /** With `false` the party sends no tally, of any rows. */
  tallies: z.boolean().optional(),
  /** Demands differential privacy, and is the budget for all jobs together. */
  privacy: z.strictObject({ ...guarantee, public_scaling: z.boolean().optional() }).optional(),
  /** Whether a job's `dump` is written, and how much of the disk it may fill. */
  dump: z.boolean().optional(),
  max_dump_megabytes: z.number().positive().optional(),
  max_categories: z.int().min(1).optional(),
  min_category_rows: z.int().min(1).optional(),
  /** The fewest rows, or people, that the party tells anything about: 10 by default. */
  smallest_cell: z.int().min(1).optional(),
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
  const { model, trainer } = reachOf(job, net);
  if (model.withFrozen(trainer.layers).shared.length === model.shared.length) return;
  throw refusal('min_peers', 'callbacks in its trainer can freeze shared layers, whose sums may then have fewer peers');
}

function refusal(key: keyof Policy, fault: string): EntenteError {
  return new EntenteError(
    'policy',
    `The party's policy refuses this job: ${fault}. Change the job, or the policy's ${key}.`,
  );
}
