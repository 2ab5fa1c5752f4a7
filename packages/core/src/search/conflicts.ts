import { EntenteError } from '../errors.js';
import type { Job } from '../job/job.js';
import type { Configuration } from './configurations.js';

type Rule = (job: Job) => string | false;

const FEDERATED = 'or set search.mode to federated.';

const ANY_SEARCH: readonly Rule[] = [
  ({ privacy }) =>
    privacy !== undefined &&
    'every configuration would spend the privacy budget again, and the measures that rank them are withheld. Search without privacy on data that may be shown, and train the winner with it.',
  ({ rounds }) => rounds === 0 && 'it trains nothing with rounds at 0. Raise rounds.',
];

const HOPPING: readonly Rule[] = [
  ({ secure_aggregation: masked }) =>
    masked &&
    `hopping shows each party's trained weights to the server and to the next party. Set secure_aggregation: false to allow that, ${FEDERATED}`,
  ({ fraction, min_parties: fewest = Infinity, parties }) =>
    (fraction < 1 || fewest < parties.length) &&
    `a hopping model visits every party in every round. Remove fraction and min_parties, ${FEDERATED}`,
  ({ compression }) => compression !== 'none' && `a hopping model travels exactly. Remove compression, ${FEDERATED}`,
  ({ strategy: { name, ...settings } }) =>
    (name !== 'fedavg' || Object.values(settings).some((value) => value !== true)) &&
    `hopping averages nothing, so it has no use for a strategy. Remove it, ${FEDERATED}`,
  ({ party_settings: settings }) =>
    Object.values(settings).some(({ optimizer, trainer }) => (optimizer ?? trainer?.optimizer_state) !== undefined) &&
    `the optimizer's state travels with a hopping model, so no party can have its own. Remove it from party_settings, ${FEDERATED}`,
];

/** Refuses what a search cannot be combined with, as far as the job shows it. Parties check this too. */
export function checkSearch(job: Job, configurations: readonly Configuration[]): void {
  const rules = job.search?.mode === 'hopping' ? [...ANY_SEARCH, ...HOPPING] : ANY_SEARCH;
  for (const { job: own, settings } of configurations) {
    const fault = rules.map((rule) => rule(own)).find(Boolean) || overridden(job, Object.keys(settings));
    if (fault) throw new EntenteError('job', `search: ${fault}`);
  }
}

function overridden({ party_settings: settings }: Job, paths: readonly string[]): string | false {
  for (const [party, { optimizer, trainer = {} }] of Object.entries(settings)) {
    const own = [...(optimizer ? ['optimizer'] : []), ...Object.keys(trainer).map((key) => `trainer.${key}`)];
    const path = paths.find((varied) => own.some((fixed) => `${varied}.`.startsWith(`${fixed}.`)));
    if (path) return `it varies ${path}, which party_settings fixes for ${party}. Remove either.`;
  }
  return false;
}
