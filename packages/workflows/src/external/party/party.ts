import { TaskDeclined, UNMASKED, type BuiltInParty, type DisclosureRule } from '#client';
import type { Job } from '#core';
import {
  DISK_DISCLOSURES,
  NET_CONSENT,
  PER_PARTY_DISCLOSURES,
  UPDATES,
  VALIDATION_DISCLOSURES,
} from '../../training/party/disclosures.js';
import type { NetPolicy } from '../../training/party/policy.js';
import { PREPARE } from '../../training/tasks.js';
import { INITIAL_WEIGHTS, MEASURE } from '../tasks.js';
import { ExternalJob, type ScriptFacts } from './external-job.js';
import { SCRIPT_TASKS } from './handlers.js';

type ScriptCircumstances = ScriptFacts & { readonly job: Job; readonly policy: NetPolicy };

const STARTING_WEIGHTS: DisclosureRule = {
  name: 'initial_weights',
  task: INITIAL_WEIGHTS.name,
  form: 'clear',
  what: 'the starting weights that the script gives to entente.connect, unmasked, for the server and every party',
  applies: ({ suppliesWeights, job }: ScriptCircumstances) => suppliesWeights && !job.privacy,
  rows: [
    {
      when: 'Starting',
      what: 'The weights that its [script](python.md) gives to `connect`, which every party then gets',
      unless: 'The job names `model.weights`, or the party is not the first by name',
    },
  ],
};

const SCRIPT_MEASURES: DisclosureRule = {
  name: 'script_tallies',
  task: MEASURE.name,
  form: 'sum',
  what: "the script's validation measures, with their names and its number of rows",
  applies: ({ validates, job, policy }: ScriptCircumstances) => validates && !job.privacy && policy.tallies !== false,
  allowedBy: (policy: NetPolicy) => policy.tallies === true,
  refusal: ({ job }: ScriptCircumstances) =>
    job.privacy ? undefined : new TaskDeclined('policy', 'it sends no validation measures'),
  rows: [
    { when: 'Validating', what: "The names of its script's measures", form: 'clear' },
    {
      when: 'Validating',
      what: "Its script's number of rows, and each of its measures times that",
      unless: 'It has fewer than 10 validation rows, or its policy has `tallies: false`',
    },
  ],
};

export const externalParty: BuiltInParty = {
  tasks: SCRIPT_TASKS,
  discloses: [
    { task: PREPARE.name, form: 'clear', what: 'that its script has started' },
    STARTING_WEIGHTS,
    UPDATES,
    SCRIPT_MEASURES,
    ...VALIDATION_DISCLOSURES.filter(({ form }) => form === 'disk'),
    ...PER_PARTY_DISCLOSURES,
    UNMASKED,
    ...DISK_DISCLOSURES,
  ],
  party: {
    ...NET_CONSENT,
    title: "training a model with this party's own script",
    reads: 'The script reads the data, and decides what its weights and measures hold. Entente does not check that.',
    open: (job: Job) => new ExternalJob(job),
  },
};
