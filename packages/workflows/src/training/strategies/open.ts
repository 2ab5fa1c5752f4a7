import { counted, EntenteError, quote, sampleSize, type Job, type TensorSpec } from '#core';
import { SHARED, type Model } from '#trainers';
import { withSharedMean } from './shared-mean.js';
import type { Strategy, StrategyPlugin } from './strategy.js';

/** A job's strategy with its parsed settings. */
export interface PlannedStrategy {
  readonly job: Job;
  readonly strategy: StrategyPlugin;
  readonly strategySettings: unknown;
}

/** Refuses a job that allows a round with fewer parties than its strategy can work with. */
export function checkEnoughParties(planned: PlannedStrategy): void {
  const { job } = planned;
  requireParties(planned, job.parties.length, 'the job has', 'Add parties');
  requireParties(planned, job.min_parties ?? Infinity, 'min_parties allows', 'Raise min_parties');
  requireParties(planned, sampleSize(job), 'fraction samples', 'Raise fraction');
}

/** Starts the strategy, with whatever the trainer's `summed` extras ask of the server. */
export function openStrategy(planned: PlannedStrategy, model: Model, summed: readonly TensorSpec[]): Strategy {
  const { job, strategy: plugin, strategySettings: settings } = planned;
  const strategy = guarded(plugin.create({ settings, model, job }), planned);
  if (!summed.some(({ name }) => name === SHARED.tally)) return strategy;
  const names = summed.map(({ name }) => name).filter((name) => name.startsWith(SHARED.prefix));
  return withSharedMean(strategy, { names, roster: job.parties });
}

/** The job does not show how many parties a strategy's own `choose` will ask. */
function guarded(strategy: Strategy, planned: PlannedStrategy): Strategy {
  return {
    ...(strategy.choose && { choose: strategy.choose.bind(strategy) }),
    ...(strategy.instruct && { instruct: strategy.instruct.bind(strategy) }),
    aggregate(round) {
      requireParties(planned, round.updates.parties.length, `round ${round.round} has`, 'Have more take part');
      return strategy.aggregate(round);
    },
  };
}

function requireParties(
  { strategy, strategySettings }: PlannedStrategy,
  count: number,
  source: string,
  advice: string,
): void {
  const fewest = strategy.fewestParties?.(strategySettings);
  if (!fewest || count >= fewest.count) return;
  const need = `${quote(strategy.name)} needs ${counted(fewest.count, 'party', 'parties')} in each round ${fewest.reason}`;
  throw new EntenteError('job', `strategy: ${need}, but ${source} ${count}. ${advice}, or change its settings.`);
}
