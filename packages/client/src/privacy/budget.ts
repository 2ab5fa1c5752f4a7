import { randomBytes } from 'node:crypto';
import { Accountant, EntenteError, formatEpsilon, PRIVACY_KEY_BYTES } from '#core';
import type { Logger, PrivacyCost, PrivacySettings } from '#core';
import type { Policy } from '../policy.js';
import { Ledger, type LedgerEntry } from './ledger.js';

interface BudgetTerms {
  readonly run: string;
  /** The job's digest. */
  readonly job: string;
  readonly privacy: PrivacySettings;
  /** What the party's policy allows over all jobs together. */
  readonly limit: Policy['privacy'];
  readonly log: Logger;
}

type Purpose = Pick<LedgerEntry, 'task' | 'round'>;

/** What a party has spent: in this run at the job's delta, and in all runs at its policy's, if that has one. */
interface Spent {
  readonly epsilon: number;
  readonly total_epsilon: number;
}

/** Pays for one run's training out of the party's ledger, for as long as the job and the policy allow. */
export class Budget {
  readonly #inRun: Accountant;
  readonly #inAll: Accountant;
  readonly #keys: Map<string, string>;
  #last: Promise<unknown> = Promise.resolve();

  private constructor(
    private readonly ledger: Ledger,
    private readonly terms: BudgetTerms,
  ) {
    this.#inRun = new Accountant(ledger.entries.filter(({ run }) => run === terms.run));
    this.#inAll = new Accountant(ledger.entries);
    this.#keys = new Map(ledger.entries.map(({ task, key }) => [task, key]));
  }

  static async open(stateFolder: string, terms: BudgetTerms): Promise<Budget> {
    return new Budget(await Ledger.open(stateFolder), terms);
  }

  /** So far or, with `further`, after that too. */
  spent(further?: PrivacyCost): Spent {
    const { privacy, limit } = this.terms;
    return {
      epsilon: this.#inRun.epsilon(privacy.delta, further),
      total_epsilon: this.#inAll.epsilon((limit ?? privacy).delta, further),
    };
  }

  /** "epsilon 1.204 in this run, 3.550 in all (the budget is 8)". */
  describe({ epsilon, total_epsilon: total } = this.spent()): string {
    const { limit } = this.terms;
    const budget = limit ? ` (the budget is ${limit.epsilon})` : '';
    return `epsilon ${formatEpsilon(epsilon)} in this run, ${formatEpsilon(total)} in all${budget}`;
  }

  /** Tells the party's staff what the whole job will cost, before any of it is spent. */
  announce(planned: PrivacyCost, rows: number): void {
    const { privacy, limit, log } = this.terms;
    const paid = this.ledger.entries.reduce((sum, { run, steps }) => sum + (run === this.terms.run ? steps : 0), 0);
    const end = this.spent({ ...planned, steps: Math.max(0, planned.steps - paid) });
    log.info(
      `Differential privacy: noise multiplier ${planned.noise}, delta ${privacy.delta}. The last round will bring ${this.describe(end)}.`,
      { event: 'privacy', ...planned, ...end },
    );
    if (end.total_epsilon > (limit?.epsilon ?? Infinity))
      log.warn("The policy's privacy budget does not last for all of the job's rounds. The party will stop at it.");
    if (privacy.delta * rows >= 1)
      log.warn('privacy.delta is at least 1 / rows here, which allows a whole row to show. Lower it.');
  }

  /** The key for a task: the one that it had before, or a new one once its charge is on the disk. */
  charge(purpose: Purpose, cost: PrivacyCost): Promise<Uint8Array> {
    // One at a time, and none after a failure: a trainer may run loops side by side, or catch what one throws.
    const key = this.#last.then(() => this.#pay(purpose, cost));
    this.#last = key;
    return key;
  }

  /** A saved state that no charge paid for comes from training without noise, or shows that the ledger was set back. */
  checkPaid(round: number): void {
    const { run, job } = this.terms;
    if (this.ledger.entries.some((entry) => entry.round === round && entry.run === run && entry.job === job)) return;
    const message = `${this.ledger.path} has no charge for round ${round}, which this party has trained. Restore the ledger from a copy.`;
    throw new EntenteError('folder', message);
  }

  async #pay({ task, round }: Purpose, cost: PrivacyCost): Promise<Uint8Array> {
    const known = this.#keys.get(task);
    if (known !== undefined) return Buffer.from(known, 'hex');
    this.#afford(round, cost);
    const { run, job, privacy } = this.terms;
    const key = randomBytes(PRIVACY_KEY_BYTES);
    await this.ledger.append({ run, job, round, ...cost, delta: privacy.delta, task, key: key.toString('hex') });
    this.#keys.set(task, key.toString('hex'));
    this.#inRun.add(cost);
    this.#inAll.add(cost);
    return key;
  }

  /** The refusal goes to the server, so the figures stay in the party's log. */
  #afford(round: number, cost: PrivacyCost): void {
    const { privacy, limit, log } = this.terms;
    const after = this.spent(cost);
    const overJob = after.epsilon > (privacy.epsilon ?? Infinity);
    if (!overJob && after.total_epsilon <= (limit?.epsilon ?? Infinity)) return;
    log.warn(`Round ${round} would bring ${this.describe(after)}.`, { event: 'budget', round, ...after });
    const message = overJob
      ? `Round ${round} would take the party past the job's privacy.epsilon, since rounds was raised or a round was trained twice on different terms. Lower rounds, or start a new run from the last checkpoint.`
      : `Round ${round} would take the party past its privacy budget. Go on without it, lower rounds, or have it raise its policy's privacy.epsilon.`;
    throw new EntenteError(overJob ? 'job' : 'policy', message);
  }
}
