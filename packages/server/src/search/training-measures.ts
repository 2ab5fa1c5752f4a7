import type { Measures } from '#core';
import { QuorumError } from '../coordination/faults.js';
import type { RunContext } from '../run/context.js';
import { poolValidation, type AskForTallies, type Subject } from '../run/party-validation.js';
import { askForSum } from '../run/summing.js';
import { BoundSumError } from '../secure/secure-sum.js';

/** Measures a round's model on the rows of the parties that trained it. It never stops the search. */
export async function measureTraining(context: RunContext, subject: Subject): Promise<Measures | undefined> {
  const { round, meta, weights, savedState } = subject;
  const label = `The training measures of round ${round}`;
  const ask: AskForTallies = (cuts, length, parties = [...savedState.keys()]) => {
    const assign = (party: string) => {
      const value = { round, stateRound: savedState.get(party) ? round : 0, scoreCuts: [...cuts], trainingRows: true };
      return { meta, weights, stage: { $case: 'validate', value } } as const;
    };
    return askForSum(context, { ...context.attendance.validation(parties), label, assign }, { length });
  };
  try {
    return (await poolValidation(context, { schema: meta.schema, label, ask }))?.measures;
  } catch (error) {
    if (!(error instanceof BoundSumError || (error instanceof QuorumError && error.code === 'failed'))) throw error;
    context.log.warn(`${label} are left out, since a party could not give its part.`);
    return undefined;
  }
}
