import { EntenteError, quote, type Job } from '#core';

/** What a trainer or strategy says about itself. A party may report a trainer's, so the needs are any text. */
export interface Declaration {
  readonly needs?: readonly string[] | undefined;
  /** The strategy that a trainer must be paired with. */
  readonly strategy?: string | undefined;
}

/** For each need that the server answers for: why a job does not meet it. */
const CONFLICTS: Record<string, (job: Job) => string | false> = {
  'every-party': (job) =>
    (job.fraction < 1 || (job.min_parties ?? Infinity) < job.parties.length) &&
    'needs every party in every round. Remove fraction and min_parties.',
};

/** Decides whether a job's trainer, strategy and settings work together. */
export function checkCombination(job: Job, declared: { trainer: Declaration; strategy: Declaration }): void {
  const paired = declared.trainer.strategy;
  if (paired && paired !== job.strategy.name) {
    const message = `The trainer ${quote(job.trainer.name)} works only with the strategy ${quote(paired)}. Set strategy.name to it.`;
    throw new EntenteError('job', message);
  }
  for (const kind of ['trainer', 'strategy'] as const) {
    for (const [need, conflict] of Object.entries(CONFLICTS)) {
      const fault = declared[kind].needs?.includes(need) && conflict(job);
      if (fault) throw new EntenteError('job', `The ${kind} ${quote(job[kind].name)} ${fault}`);
    }
  }
}
