import { listOf, type DataSchema, type ModelMeta } from '#core';
import { countsLength, evaluationOfTally, tallyLength, type Evaluation } from '#trainers';
import { QuorumError } from '../coordination/faults.js';
import type { Rules } from '../coordination/rules.js';
import type { Assignment } from '../coordination/session.js';
import type { TrainedRound } from '../folder/held-round.js';
import { BoundSumError } from '../secure/secure-sum.js';
import type { RunContext } from './context.js';
import { askForSum, type Totals } from './summing.js';

/** The model to validate. */
export type Subject = Pick<TrainedRound, 'weights' | 'savedState'> & {
  readonly round: number;
  readonly meta: ModelMeta;
};

/** Over all parties' validation rows together, from sums. */
export interface PartyValidation extends Evaluation {
  /** It has an entry for each party that counted. */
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
  if (subject.round <= context.plan.job.validation.every) warnOfWithheld(context);
  for (let validators = validatorsOf(context); validators.length > 0;) {
    try {
      return await validateAt(context, subject, { ...context.attendance.validation(validators), label });
    } catch (error) {
      if (error instanceof BoundSumError) {
        context.log.warn(`${label} is left out: it can be repeated only with the same parties, and not all are here.`);
        break;
      }
      if (!isSitOut(error)) throw error;
      context.log.warn(`${label} goes on without ${listOf(error.parties)}.`);
      validators = validators.filter((party) => !error.parties.includes(party));
    }
  }
  return undefined;
}

/** With a share every party has validation rows, so one that does not validate has a policy against it. */
function warnOfWithheld({ plan, attendance, lobby, log }: RunContext): void {
  if (plan.job.validation.share === undefined) return;
  const parties = attendance.roster.filter((party) => lobby.descriptionOf(party) && !lobby.habitsOf(party).validates);
  if (parties.length > 0)
    log.warn(`Validation lacks the rows of ${listOf(parties)}, whose policy lets no tally leave.`);
}

/** Where the measures are the run's result, the job's quorum holds: no sum is taken over fewer parties. */
export async function evaluateAtParties(context: RunContext, subject: Subject): Promise<PartyValidation> {
  // A quorum has a party at least, and two under masks.
  return (await validateAt(context, subject, { ...context.attendance.setup(), label: 'The evaluation' }))!;
}

function isSitOut(error: unknown): error is QuorumError {
  return error instanceof QuorumError && error.code === 'failed';
}

async function validateAt(
  context: RunContext,
  { round, meta, weights, savedState }: Subject,
  question: Rules & { readonly label: string },
): Promise<PartyValidation | undefined> {
  const { plan, attendance, lobby, dispatcher, folder, log } = context;
  const { parties: validators, label } = question;
  const states = new Map(folder.progress?.states);
  const assigning =
    (scoreCuts: readonly number[]) =>
    (party: string): Assignment => {
      const stateRound = savedState.get(party) ? round : (states.get(party)?.last ?? 0);
      return { meta, weights, stage: { $case: 'validate', value: { round, stateRound, scoreCuts: [...scoreCuts] } } };
    };
  const isFirst = round <= plan.job.validation.every;
  if (plan.job.privacy) {
    if (isFirst) log.info("Under privacy, the parties' validation measures stay in their own logs.");
    return dispatcher.ask({ ...question, assign: assigning([]) }, () => undefined);
  }
  const masked = plan.job.secure_aggregation && validators.length > 1;
  if (plan.job.secure_aggregation && !masked && !lobby.habitsOf(validators[0]!).sharesMeasures) {
    const advice = 'Set party_measures: true, if its policy allows, or have a second party validate.';
    if (isFirst)
      log.warn(
        `Only ${validators[0]!} has validation data, so a sum would show its own measures and is not taken. ${advice}`,
      );
    return undefined;
  }
  const ask: AskForTallies = (scoreCuts, length, counted) => {
    const rules = counted ? attendance.validation(counted) : question;
    // A run that can do without a party does not wait long for it to be counted again.
    const patience = counted && plan.job.min_parties !== undefined ? rules.grace : rules.patience;
    return askForSum(context, { ...rules, patience, label, assign: assigning(scoreCuts) }, { length, masked });
  };
  return poolValidation(context, { schema: meta.schema, label, ask });
}

/** Sends a validation task with these cuts, and sums the answers. A recount goes only to those that `counted` before. */
export type AskForTallies = (
  scoreCuts: readonly number[],
  length: number,
  counted?: readonly string[],
) => Promise<Totals | undefined>;

/** Sums the parties' tallies, and has them count again for as long as AUC and KS need finer bins. */
export async function poolValidation(
  { plan: { registry }, log }: Pick<RunContext, 'plan' | 'log'>,
  { schema, label, ask }: { schema: DataSchema; label: string; ask: AskForTallies },
): Promise<PartyValidation | undefined> {
  const totals = await ask([], tallyLength(schema, registry));
  if (!totals) return undefined;
  const counted = [...totals.own.keys()];
  const recount = async (cuts: readonly number[]): Promise<Float64Array | undefined> => {
    const again = await ask(cuts, countsLength(cuts), counted).catch((error: unknown) => {
      if (error instanceof BoundSumError || isSitOut(error)) return undefined;
      throw error;
    });
    if (again?.own.size === counted.length) return again.sums;
    log.warn(`${label} lost a party before its end, so auc and ks are left out unless they are already within 0.001.`);
    return undefined;
  };
  return { ...(await evaluationOfTally(totals.sums, { schema, registry, recount })), own: totals.own };
}
