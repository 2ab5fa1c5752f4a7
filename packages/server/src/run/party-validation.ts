import { listOf, type Measures, type ModelMeta } from '#core';
import { measuresOfTally, tallyLength } from '#trainers';
import { QuorumError } from '../coordination/faults.js';
import type { Assignment } from '../coordination/session.js';
import type { TrainedRound } from '../folder/held-round.js';
import { BoundSumError } from '../secure/secure-sum.js';
import type { RunContext } from './context.js';
import { askForSum, type Totals } from './summing.js';

type Subject = TrainedRound & { readonly round: number; readonly meta: ModelMeta };

export interface PartyValidation {
  /** Over all parties' validation rows together, from sums. */
  readonly pooled: Measures;
  readonly own: Totals['own'];
}

export function validatorsOf({ attendance, lobby }: RunContext): string[] {
  return attendance.roster.filter((party) => lobby.habitsOf(party).validates);
}

/**
 * Undefined if no party has validation data, or if the measures stay with the parties. A party that sits it out costs
 * the round its rows, and never stops the run.
 */
export async function validateAtParties(context: RunContext, subject: Subject): Promise<PartyValidation | undefined> {
  const label = `Validation of round ${subject.round}`;
  for (let validators = validatorsOf(context); validators.length > 0;) {
    try {
      return await validateAt(context, subject, { validators, label });
    } catch (error) {
      if (error instanceof BoundSumError) {
        context.log.warn(`${label} is left out: it can be repeated only with the same parties, and not all are here.`);
        break;
      }
      if (!(error instanceof QuorumError && error.code === 'failed')) throw error;
      context.log.warn(`${label} goes on without ${listOf(error.parties)}.`);
      validators = validators.filter((party) => !error.parties.includes(party));
    }
  }
  return undefined;
}

async function validateAt(
  context: RunContext,
  { round, meta, weights, savedState }: Subject,
  { validators, label }: { validators: readonly string[]; label: string },
): Promise<PartyValidation | undefined> {
  const { plan, attendance, lobby, dispatcher, folder, log } = context;
  const states = new Map(folder.progress?.states);
  const assign = (party: string): Assignment => {
    const stateRound = savedState.get(party) ? round : (states.get(party)?.last ?? 0);
    return { meta, weights, stage: { $case: 'validate', value: { round, stateRound } } };
  };
  const question = { ...attendance.validation(validators), label, assign };
  if (plan.job.privacy) {
    if (round === 1) log.info("Under privacy, the parties' validation measures stay in their own logs.");
    return dispatcher.ask(question, () => undefined);
  }
  const masked = plan.job.secure_aggregation && validators.length > 1;
  if (plan.job.secure_aggregation && !masked && !lobby.habitsOf(validators[0]!).sharesMeasures) {
    const advice = 'Set party_measures: true, if its policy allows, or have a second party validate.';
    if (round === 1)
      log.warn(
        `Only ${validators[0]!} has validation data, so a sum would show its own measures and is not taken. ${advice}`,
      );
    return undefined;
  }
  const totals = await askForSum(context, question, { length: tallyLength(meta.schema, plan.registry), masked });
  return totals && { pooled: measuresOfTally(totals.sums, meta.schema, plan.registry), own: totals.own };
}
