import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { historyOf, weightsOf } from './federation.js';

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
