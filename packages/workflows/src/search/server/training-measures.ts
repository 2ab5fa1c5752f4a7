import type { Measures } from '#core';
import type { RunContext } from '../../training/server/context.js';
import { poolTallies, withThoseAble, type Subject } from '../../training/server/party-validation.js';

/** Measures a round's model on the rows of the parties that trained it, and can tell of them. It never stops the search. */
export function measureTraining(context: RunContext, subject: Subject): Promise<Measures | undefined> {
  const { round, meta, weights, savedState, thresholding } = subject;
  const label = `Measuring the training rows of round ${round}`;
  const masked = context.plan.job.secure_aggregation;
  const assign = (party: string) => {
    const value = { round, stateRound: savedState.get(party) ? round : 0, trainingRows: true };
    return { meta, weights, stage: { $case: 'validate', value } } as const;
  };
  return withThoseAble(context, { label, parties: [...savedState.keys()] }, async (parties) => {
    // A sum of one would be that party's own.
    if (masked && parties.length < 2) return undefined;
    const question = { ...context.attendance.validation(parties), label, assign };
    return (await poolTallies(context, question, { schema: meta.schema, masked, thresholding }))?.measures;
  });
}
