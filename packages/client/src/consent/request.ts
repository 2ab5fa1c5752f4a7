import { z } from 'zod';
import { hops, identityDigest, jsonDigest, sampleSize, type DataDescription, type Job } from '#core';
import { asksForClassCounts, sourcesOf } from '#data';
import { allTrainerEntries } from '#trainers';
import { JOB_KINDS, kindOf, type Policy } from '../policy.js';

/** What can leave a party, or be written there, beyond the description of its data. */
export const DISCLOSURES = [
  'column_sums',
  'class_counts',
  'updates',
  'file_tallies',
  'share_tallies',
  'training_tallies',
  'party_settings',
  'party_measures',
  'lone_layers',
  'unmasked',
  'hopping',
  'dump',
] as const;
export type Disclosure = (typeof DISCLOSURES)[number];

/** `feature` is one whose kind the party's own cells do not settle. */
const ROLES = ['number', 'category', 'feature', 'date', 'class', 'target', 'weight'] as const;
export type Role = (typeof ROLES)[number];

export const requestSchema = z.object({
  kind: z.enum(JOB_KINDS),
  columns: z.array(z.object({ name: z.string(), role: z.enum(ROLES) })),
  /** The column by which the smallest cell counts people. */
  group: z.string().optional(),
  /** The keys of `dataset` that may change what is read under these names, such as `sheet`. */
  reading: z.record(z.string(), z.unknown()),
  /** The digest of all of `dataset`. */
  dataset: z.string(),
  disclosures: z.array(z.enum(DISCLOSURES)),
  fewest_peers: z.int(),
  /** A guarantee holds for one run: the next would spend as much again. */
  privacy: z
    .object({ run: z.string(), job: z.string(), epsilon: z.number().optional(), rounds: z.int().optional() })
    .optional(),
});

/** What a job asks of one party. Consent is a request that the party has agreed to. */
export type ConsentRequest = z.output<typeof requestSchema>;

/** The columns and the disclosures stand for these keys, or they change nothing that leaves. Any other key counts. */
const ACCOUNTED_FOR = new Set([
  ...['label', 'features', 'ignore', 'categorical', 'weight', 'group', 'id'],
  ...['classes', 'positive', 'class_order', 'categories', 'scale', 'scaling', 'augment'],
  ...['missing_flags', 'limit_flags', 'label_scale', 'accept_differences'],
]);

export interface Circumstances {
  readonly runId: string;
  readonly description: DataDescription;
  readonly labels: 'classes' | 'values';
  readonly hasValidationFile: boolean;
  readonly policy: Policy;
}

/** `job` is the one that all parties share. */
export function requestOf(job: Job, circumstances: Circumstances): ConsentRequest {
  const { runId: run, description, labels } = circumstances;
  const { weight, group } = job.dataset;
  const columns: ConsentRequest['columns'] = [
    { name: description.label, role: labels === 'classes' ? 'class' : 'target' },
    ...description.columns
      .filter(({ fromDate }) => !fromDate)
      .map(({ name, kind }) => ({ name, role: kind === 'empty' ? ('feature' as const) : kind })),
    ...Array.from(new Set(description.columns.filter(({ fromDate }) => fromDate).flatMap(sourcesOf)), (name) => ({
      name,
      role: 'date' as const,
    })),
    ...(isName(weight) ? [{ name: String(weight), role: 'weight' as const }] : []),
  ];
  const { epsilon } = job.privacy ?? {};
  return {
    kind: kindOf(job),
    columns,
    group: isName(group) ? String(group) : undefined,
    reading: Object.fromEntries(Object.entries(job.dataset).filter(([key]) => !ACCOUNTED_FOR.has(key))),
    dataset: jsonDigest(job.dataset),
    disclosures: disclosuresOf(job, circumstances),
    fewest_peers: fewestPeers(job),
    // Without an epsilon to keep to, each further round spends more.
    privacy: job.privacy && { run, job: identityDigest(job), epsilon, rounds: epsilon ? undefined : job.rounds },
  };
}

/** In a sum over training rows. One over validation rows is among those parties that have any. */
export function fewestPeers(job: Job): number {
  return Math.max(0, (job.min_parties ?? sampleSize(job)) - 1);
}

function isName(value: unknown): value is string | number | boolean {
  return ['string', 'number', 'boolean'].includes(typeof value);
}

/** What the policy withholds whatever the job says is not asked for. */
function disclosuresOf(job: Job, { description, labels, hasValidationFile, policy }: Circumstances): Disclosure[] {
  const tallies = policy.tallies !== false && !job.privacy;
  const validates = hasValidationFile || job.validation.share !== undefined;
  const masked = job.secure_aggregation;
  const asked: Record<Disclosure, boolean> = {
    column_sums:
      asksForColumnSums(job) &&
      (job.dataset.label_scale === 'standard' || description.columns.some(({ kind }) => kind !== 'category')),
    class_counts: labels === 'classes' && countsClasses(job, description),
    updates: job.rounds > 0,
    file_tallies: tallies && hasValidationFile,
    share_tallies: tallies && validates && !hasValidationFile,
    training_tallies: tallies && (job.search?.training_measures === true || (job.rounds === 0 && !validates)),
    // The other parties can be told to stand still, which leaves this one alone in the sum.
    party_settings: masked && Object.keys(job.party_settings).length > 0,
    party_measures: masked && job.party_measures && policy.party_measures !== false,
    // A layer that the others hold frozen is summed over this party alone.
    lone_layers: masked && allTrainerEntries(job).some(({ layers }) => layers.length > 0),
    unmasked: !masked,
    hopping: hops(job),
    dump: job.dump !== undefined && policy.dump !== false,
  };
  return DISCLOSURES.filter((disclosure) => asked[disclosure]);
}

export function countsClasses(job: Job, { classes }: DataDescription): boolean {
  return asksForClassCounts(job) && classes.length <= 2;
}

export function asksForColumnSums({ dataset, privacy }: Job): boolean {
  return dataset.scaling === undefined && privacy?.public_scaling !== false;
}
