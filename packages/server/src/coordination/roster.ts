import { byCodePoint, Random, sampleSize, type Job } from '#core';
import { allowsLowerQuorum, type Plan } from '#workflows';
import type { Rules } from './rules.js';

/** How long a party that is not needed gets to come back, unless `round_timeout` is shorter. */
const GRACE_MS = 15_000;
/** How long the finished model is held ready for a party that is away. */
const DELIVERY_GRACE_MS = 60_000;

/** Who is asked at each stage of a run, how many must answer, and how long they have. */
export class Attendance {
  readonly roster: readonly string[];
  private readonly job: Job;

  /** With `everyoneComes`, as in a simulation, the start and the end wait for all, whatever the job's quorum. */
  constructor(
    private readonly plan: Plan,
    readonly everyoneComes: boolean,
  ) {
    this.job = plan.job;
    this.roster = plan.job.parties.toSorted(byCodePoint);
  }

  /** Agreeing on the data and preparing. Sampling does not apply, so that the schema covers every party. */
  setup(): Rules {
    return this.everyoneComes ? this.#everyone(this.roster) : this.#rules(this.roster, this.job.min_parties);
  }

  /** The job's `fraction` of the roster, from the seed alone; and the others, in the order in which they stand in. */
  sample(round: number): { sampled: string[]; others: string[] } {
    const order = Array.from(
      new Random(this.job.seed, 'sample', round).permutation(this.roster.length),
      (i) => this.roster[i]!,
    );
    const count = sampleSize(this.job);
    return { sampled: order.slice(0, count).sort(byCodePoint), others: order.slice(count) };
  }

  training(chosen: readonly string[], standIns: readonly string[]): Rules {
    const fewest = this.job.min_parties;
    return { ...this.#rules(chosen, fewest), reserves: fewest === undefined ? [] : standIns };
  }

  validation(validators: readonly string[]): Rules {
    return this.#rules(validators, this.job.min_parties === undefined ? undefined : 0);
  }

  /** The model is safe at the server by now, so an absent party delays the end only briefly. */
  delivery(parties: readonly string[]): Rules {
    if (this.everyoneComes) return this.#everyone(parties);
    const rules = this.#rules(parties, 0);
    const grace = this.job.min_parties === undefined ? Math.min(DELIVERY_GRACE_MS, rules.patience) : rules.grace;
    return { ...rules, grace, timeout: Math.max(rules.timeout, GRACE_MS, grace) };
  }

  #everyone(parties: readonly string[]): Rules {
    return { ...this.#rules(parties), mayNeedFewer: undefined };
  }

  #rules(parties: readonly string[], fewest = Infinity): Rules {
    const timeout = this.job.round_timeout * 1000;
    return {
      parties,
      reserves: [],
      quorum: Math.min(fewest, parties.length),
      timeout,
      grace: Math.min(timeout, GRACE_MS),
      patience: this.job.quorum_timeout * 1000,
      mayNeedFewer: () => allowsLowerQuorum(this.plan),
    };
  }
}
