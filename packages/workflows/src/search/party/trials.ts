import { SitOut, type Party } from '#client';
import {
  configurationKeys,
  EntenteError,
  hops,
  isRecord,
  jobForParty,
  loggerFrom,
  type Configuration,
  type Job,
} from '#core';
import { partyRunFolder, runIdSchema } from '#protocol';
import { parseTrainer } from '#trainers';
import type { Terms } from '../../training/party/accepted-job.js';
import { RoundStates } from '../../training/party/round-states.js';

/** What a task is done with: the run's own terms and states or, in a search, one configuration's. */
export interface Subject {
  readonly party: Party;
  readonly terms: Terms;
  readonly states: RoundStates;
}

/** A search's configurations at a party. A task gives only a number; all else comes from the job that was accepted. */
export class Candidates {
  readonly #keys: readonly string[];
  readonly #known = new Map<number, Subject>();

  private constructor(
    private readonly party: Party,
    private readonly terms: Terms,
    private readonly configurations: readonly Configuration[],
  ) {
    this.#keys = configurationKeys(configurations);
  }

  /** Takes over the states that this party has for the configurations which an earlier search began. */
  static async open(party: Party, terms: Terms, configurations: readonly Configuration[]): Promise<Candidates> {
    const candidates = new Candidates(party, terms, configurations);
    // The id becomes part of a path.
    const earlier = runIdSchema.safeParse(terms.offer.earlierSearch).data;
    for (const folder of [party.state.path, party.options.earlierState]) {
      if (earlier !== undefined && folder !== undefined)
        await terms.run.adoptConfigurations(partyRunFolder(folder, earlier), candidates.#keys);
    }
    return candidates;
  }

  async get(number: number | undefined): Promise<Subject> {
    const configuration = number === undefined ? undefined : this.configurations[number];
    if (!configuration) throw new EntenteError('protocol', "The server's task names no configuration of its search.");
    const candidate = this.#known.get(configuration.number) ?? (await this.#candidate(configuration));
    this.#known.set(configuration.number, candidate);
    return candidate;
  }

  async #candidate({ number, job: common }: Configuration): Promise<Subject> {
    const { name, registry } = this.party;
    const { offer, run, job: search } = this.terms;
    const log = loggerFrom((level, message, fields) =>
      this.party.log[level](`Configuration ${number}: ${message}`, { ...fields, configuration: number }),
    );
    const own = jobForParty(common, name);
    const { settings } = parseTrainer(own.trainer, registry);
    const resets = isRecord(settings) && settings.optimizer_state === 'reset';
    // A round is a visit to every party, and the state must last through it. The server drops it afterwards.
    const job: Job = hops(search) && resets ? { ...own, trainer: { ...own.trainer, optimizer_state: 'keep' } } : own;
    const warmStart = !hops(search) && own.initial_weights === search.initial_weights ? offer.warmStart : undefined;
    const party = { ...this.party, log };
    const terms = {
      ...this.terms,
      job,
      part: { number, whole: this.terms },
      offer: { ...offer, warmStart },
      run: await run.configuration(this.#keys[number]!),
    };
    return { party, terms, states: new RoundStates(party, terms) };
  }
}

/** In a search, what is wrong with one configuration costs only that one. */
export function sitOutIfMisfit(error: unknown): never {
  if (!(error instanceof EntenteError) || error instanceof SitOut) throw error;
  // Other faults of the data are not the configuration's, and their messages can quote a cell.
  const outsideTable = error.code === 'data' && error.message.includes('num_embeddings');
  if (!outsideTable && !['job', 'model', 'plugin', 'policy', 'diverged'].includes(error.code)) throw error;
  // The server takes these two codes as the configuration's own fault.
  const code = error.code === 'diverged' ? error.code : 'job';
  throw new SitOut(code, `it cannot run this configuration (${error.message})`, { cause: error });
}
