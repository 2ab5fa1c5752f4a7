import { z } from 'zod';
import { EntenteError } from '../errors.js';
import type { Json, JsonObject } from '../json.js';
import { privacySettings } from '../privacy/settings.js';
import { searchSettings, withSearchedSections } from '../search/settings.js';
import { parseSettings } from '../settings.js';
import { quote } from '../text.js';
import { dumpSettings } from './dump.js';

/** A party's name becomes a file name and a certificate's subject, so it is kept plain. */
export const partyName = z
  .string()
  .regex(
    /^[\p{L}\p{N}](?:[\p{L}\p{N}._-]{0,62}[\p{L}\p{N}])?$/u,
    'a party\'s name has up to 64 letters, digits, ".", "_" and "-", and starts and ends with a letter or digit.',
  );

// Each plugin checks its own settings, so here a section needs only its plugin's name.
const setting = z.custom<Json | undefined>();
const section = z.record(z.string(), setting);
const named = (name: string) => z.object({ name: z.string().default(name) }).catchall(setting);
const optimizer = z.object({ optimizer: z.string() }).catchall(setting);
const seconds = z.number().positive().max(2_000_000);

/** A default, once released, never changes: folders, digests and offers leave out the keys that have theirs. */
export const jobSchema = z.strictObject({
  model_name: z
    .string()
    .trim()
    .min(1)
    .max(200)
    .regex(/^\P{Cc}*$/u, 'give one line of text.')
    .optional(),
  description: z.string().max(5000).optional(),
  parties: z.array(partyName).default([]),
  rounds: z.int().min(0).max(10_000_000),
  seed: z.int().min(0).default(100),
  task: z.enum(['auto', 'binary', 'multi', 'regression']).default('auto'),
  nn_define: z.union([z.array(section), z.record(z.string(), section)]),
  loss: z.object({ loss_fn: z.string() }).catchall(setting),
  optimizer,
  lr_schedule: z.object({ name: z.string() }).catchall(setting).optional(),
  trainer: named('fedavg').extend({ version: z.string().optional() }).prefault({}),
  dataset: named('table').prefault({}),
  strategy: named('fedavg').prefault({}),
  party_settings: z
    .record(partyName, z.strictObject({ optimizer: optimizer.optional(), trainer: section.optional() }))
    .default({}),
  initial_weights: z.string().min(1).optional(),
  callbacks: z.array(z.object({ name: z.string() }).catchall(setting)).optional(),
  validation: z
    .strictObject({ every: z.int().min(1).default(1), share: z.number().gt(0).lt(1).optional() })
    .prefault({}),
  best_by: z.string().min(1).default('loss'),
  ema: z.strictObject({ decay: z.number().gt(0).lt(1) }).optional(),
  keep_last: z.int().min(1).default(5),
  secure_aggregation: z.boolean().default(true),
  privacy: privacySettings.optional(),
  search: searchSettings.optional(),
  dump: dumpSettings.optional(),
  party_measures: z.boolean().default(false),
  compression: z.enum(['none', 'fp16', 'int8']).default('none'),
  min_parties: z.int().min(1).optional(),
  fraction: z.number().positive().max(1).default(1),
  round_timeout: seconds.default(86_400),
  quorum_timeout: seconds.default(3_600),
});

/** A job as a user writes it. */
export type JobInput = z.input<typeof jobSchema>;

/** A job with its defaults filled in. */
export type Job = z.output<typeof jobSchema>;

/** A list of layers, or FATE's keyed form. */
export type NetDefine = readonly JsonObject[] | Readonly<Record<string, JsonObject>>;

/** Checks a job's own keys. The plugins that it names check their sections when they are looked up. */
export function parseJob(input: unknown): Job {
  const job = parseSettings(jobSchema, withSearchedSections(input), '');
  const seen = new Set<string>();
  for (const name of job.parties) {
    // Their invites and state folders would collide where file names ignore case.
    if (seen.has(name.toLowerCase())) {
      throw new EntenteError('job', `parties: ${quote(name)} is listed twice. Give each party its own name.`);
    }
    seen.add(name.toLowerCase());
  }
  return job;
}

/** The trainer's keys that each of these takes the place of. */
const RIVAL_KEYS = new Map([
  ['local_steps', ['local_epochs', 'total_epochs']],
  ['local_epochs', ['local_steps']],
]);

/**
 * The job as one party runs it: its own `optimizer` replaces the job's, and its `trainer` keys override the job's. Its
 * callbacks are added to the job's, so that each party can still tell what those of all the others may freeze.
 */
export function jobForParty(job: Job, party: string): Job {
  const own = Object.hasOwn(job.party_settings, party) ? job.party_settings[party] : undefined;
  const given = own?.trainer ?? {};
  const replaced = Object.keys(given).flatMap((key) => RIVAL_KEYS.get(key) ?? []);
  const common = Object.fromEntries(Object.entries(job.trainer).filter(([key]) => !replaced.includes(key)));
  const lists = [common.callbacks, given.callbacks];
  const joined = lists.every((list) => Array.isArray(list)) && { callbacks: (lists as Json[][]).flat() };
  const trainer = { ...(common as Job['trainer']), ...given, ...joined };
  return { ...job, optimizer: own?.optimizer ?? job.optimizer, trainer };
}
