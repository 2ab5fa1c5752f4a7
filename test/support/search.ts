import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { federation, historyOf, penguins, weightsOf } from './federation.js';
import { runAll } from './points.js';

export const PAIR = ['biscoe', 'dream'];

/** Like `federation`, but with two islands: a search pays for each party once for every configuration. */
export function pair() {
  const site = federation();
  return {
    ...site,
    serve: (job, options) => site.serve({ parties: PAIR, ...job }, options),
    run: (job, options, partyOptions) => runAll(site, { parties: PAIR, ...job }, penguins, options, partyOptions),
  };
}

export const leaderboardOf = (out) => JSON.parse(readFileSync(join(out, 'leaderboard.json'), 'utf8'));

/** A hopping search over these learning rates. */
export const overRates = (rates, search = {}) => ({
  secure_aggregation: false,
  search: { space: { 'optimizer.lr': rates }, ...search },
});

/** A configuration's last weights and its history, without the times. */
export async function resultOf(folder) {
  const history = historyOf(folder).map((line) => ({ ...line, elapsed_seconds: undefined }));
  return { history, weights: history.length > 0 && (await weightsOf(folder)) };
}

/** All that must not depend on timing. */
export function outcomeOf(out) {
  return Promise.all(
    leaderboardOf(out).configurations.map(async ({ configuration, status, reason, score, folder }) => ({
      configuration,
      status,
      // Where several parties fail a round at once, the reason quotes the first to say so.
      reason: reason?.replace(/, at .*/, ''),
      score,
      ...(await resultOf(join(out, folder))),
    })),
  );
}
