import { EntenteError, quote, SMALLEST_CELL } from '#core';
import type { Model } from '#trainers';
import { rankingOf } from '../folder/ranking.js';
import type { RunContext } from './context.js';

/** Refuses a `best_by` that this run cannot give. Call it once the parties have come, before training. */
export function checkResults(context: RunContext, model: Model, serverValidates: boolean): void {
  const { plan, folder, log } = context;
  const { measure } = rankingOf(plan, model.schema);
  const lack = serverValidates || ['loss', 'train_loss'].includes(measure) ? undefined : lackOfMeasures(context);
  if (!lack) return;
  const message = `best_by: ${quote(measure)} needs validation, but ${lack.cause}`;
  // A run that has ranked rounds already must be able to finish without the party that validated them.
  const hasRanked = (folder.progress?.best.source ?? 'none') !== 'none';
  if (lack.certain && !hasRanked) throw new EntenteError('job', message);
  log.warn(message);
}

/** Why the server will get no measures from the parties. It is not certain while some have yet to come. */
function lackOfMeasures({
  plan: { job },
  attendance,
  lobby,
}: RunContext): { cause: string; certain: boolean } | undefined {
  if (job.privacy) {
    return { cause: "under privacy the parties' measures stay with them. Give the server --validate.", certain: true };
  }
  const [first, second] = attendance.roster.filter((party) => lobby.habitsOf(party).validates);
  const certain = attendance.roster.every((party) => lobby.descriptionOf(party) !== undefined);
  if (first === undefined) {
    const advice = `Give --validate to the server or to the parties, or set validation.share. A party needs ${SMALLEST_CELL} such rows.`;
    return { cause: `${certain ? 'nobody has' : 'nobody here so far has'} validation data. ${advice}`, certain };
  }
  if (second !== undefined || !job.secure_aggregation || lobby.habitsOf(first).sharesMeasures) return undefined;
  const advice = 'Set party_measures: true, have a second party validate, or give the server --validate.';
  return {
    cause: `only ${first} has validation data, and secure aggregation hides one party's measures. ${advice}`,
    certain,
  };
}
