import { EntenteError, MOST_SECURE_PARTIES, quote, type Job } from '#core';

/** What a trainer or strategy says about itself. A party may report a trainer's, so the needs are any text. */
export interface Declaration {
  readonly needs?: readonly string[] | undefined;
  /** The strategy that a trainer must be paired with. */
  readonly strategy?: string | undefined;
}

const IN_THE_CLEAR = "Set secure_aggregation: false; the server then sees each party's update.";

/** For each need that the server answers for: why a job does not meet it. */
const CONFLICTS: Record<string, (job: Job) => string | false> = {
  'every-party': (job) =>
    (job.fraction < 1 || (job.min_parties ?? Infinity) < job.parties.length) &&
    'needs every party in every round. Remove fraction and min_parties.',
  'single-updates': (job) =>
    job.secure_aggregation && `needs single updates, which secure aggregation hides. ${IN_THE_CLEAR}`,
};

/** What masks cannot do, whatever the plugins. */
const UNMASKABLE: ((job: Job) => string | false)[] = [
  ({ parties }) => parties.length === 1 && 'one party alone has no others to hide among.',
  ({ min_parties: fewest }) => fewest === 1 && 'min_parties lets one party alone make a round. Raise it to 2, or else:',
  (job) => sampleSize(job) === 1 && 'fraction samples one party alone. Raise it, or else:',
  ({ parties }) => parties.length > MOST_SECURE_PARTIES && `it takes at most ${MOST_SECURE_PARTIES} parties.`,
  ({ compression }) => compression !== 'none' && 'masks cannot carry compressed updates. Remove compression, or else:',
];

/** How many parties train in each round. */
export function sampleSize({ parties, fraction, min_parties: fewest = 1 }: Job): number {
  // 0.07 x 100 is a hair above 7.
  return Math.max(fewest, Math.ceil(fraction * parties.length - 1e-9));
}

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
  const fault = job.secure_aggregation && UNMASKABLE.map((rule) => rule(job)).find(Boolean);
  if (fault) throw new EntenteError('job', `Secure aggregation is on, but ${fault} ${IN_THE_CLEAR}`);
}
