import { notInJob, UNMASKED, type BuiltInParty } from '#client';
import { expandSearch, hops, type Job } from '#core';
import type { NetDisclosure } from '../../schema/party/circumstances.js';
import { SCHEMA_DISCLOSURES } from '../../schema/party/disclosures.js';
import { SCHEMA_TASKS } from '../../schema/party/handlers.js';
import type { AcceptedJob } from '../../training/party/accepted-job.js';
import {
  DISK_DISCLOSURES,
  NET_CONSENT,
  PER_PARTY_DISCLOSURES,
  sendsTallies,
  TRAINER_DECLARATION,
  TRAINING_TALLIES,
  UPDATES,
  VALIDATION_DISCLOSURES,
} from '../../training/party/disclosures.js';
import {
  deliverTask,
  prepareTask,
  trainTask,
  validateLocallyTask,
  validateTask,
} from '../../training/party/handlers.js';
import { NetJob } from '../../training/party/net-job.js';
import type { NetParty } from '../../training/party/net-party.js';
import { NetRun } from '../../training/party/net-run.js';
import { HOP, MEASURE_TRAINING } from '../tasks.js';
import { hopTask } from './hop.js';
import { checkSearchPolicy, type SearchPolicy } from './policy.js';
import { measureTrainingTask } from './training-measures.js';
import { perConfiguration, SearchRun } from './trials.js';

class SearchJob extends NetJob {
  readonly #count: number;

  constructor(job: Job) {
    const { configurations } = expandSearch(job, job.search!);
    super(job, configurations);
    this.#count = configurations.length;
  }

  override checkPolicy(policy: SearchPolicy): void {
    checkSearchPolicy(policy, this.common, this.#count);
    super.checkPolicy(policy);
  }

  protected override createRun(party: NetParty, accepted: AcceptedJob): NetRun {
    return new SearchRun(party, accepted);
  }
}

const TRAINING_MEASURES: NetDisclosure = {
  ...TRAINING_TALLIES,
  task: MEASURE_TRAINING.name,
  applies: (given) => sendsTallies(given) && given.job.search?.training_measures === true,
  refusal: () => notInJob('training measures'),
};

const HOPPING = {
  name: 'hopping',
  task: HOP.name,
  form: 'clear',
  what: "this party's trained weights to be passed to the next party (hopping)",
  needsApproval: true,
  allowsKind: true,
  applies: ({ job }) => hops(job),
  allowedBy: (policy) => policy.hopping === true,
  rows: [
    {
      when: 'Each hop',
      what: 'Its trained weights and optimizer state, which the next party gets too, its number of rows, its loss, and the time it took',
      unless: 'The job is no [hopping search](search.md#two-modes)',
    },
  ],
} satisfies NetDisclosure;

/** Models cannot hop under masks, so a policy that allows hopping allows that too. */
const UNMASKED_SEARCH: NetDisclosure = {
  ...UNMASKED,
  allowedBy: (policy, { disclosures }) =>
    UNMASKED.allowedBy(policy) || (HOPPING.allowedBy(policy) && disclosures.includes(HOPPING.name)),
};

export const searchParty: BuiltInParty = {
  tasks: [
    ...SCHEMA_TASKS,
    ...[prepareTask, trainTask, hopTask, validateTask, validateLocallyTask, measureTrainingTask, deliverTask].map(
      perConfiguration,
    ),
  ],
  discloses: [
    ...SCHEMA_DISCLOSURES,
    TRAINER_DECLARATION,
    UPDATES,
    ...VALIDATION_DISCLOSURES,
    TRAINING_MEASURES,
    ...PER_PARTY_DISCLOSURES,
    UNMASKED_SEARCH,
    HOPPING,
    ...DISK_DISCLOSURES,
  ],
  party: { ...NET_CONSENT, title: 'a search among many models', open: (job: Job) => new SearchJob(job) },
};
