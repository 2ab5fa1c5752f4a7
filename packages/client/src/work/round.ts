import { EntenteError, formatMeasures, jsonDigest, tensorsDigest, type Measures, type Tensors } from '#core';
import type { wire } from '#protocol';
import { NO_ADJUSTMENTS, withoutCallbackState, type Adjustments, type TrainRequest, type TrainResult } from '#trainers';
import { chargeFor } from '../privacy/charge.js';
import type { Retake } from '../secure/contribution.js';
import { roundSum } from '../secure/survivors.js';
import { shiftedWeights } from './blinding.js';
import type { Party } from './party.js';
import type { Finding, Work } from './reply.js';
import type { StateStore } from './round-states.js';
import { SitOut } from './sit-out.js';
import type { Terms } from './terms.js';
import { diverged, packUpdate, personalPart, updateTerms } from './update.js';
import type { Workbench } from './workbench.js';

/** Everything that a round's work needs. */
export interface RoundWork {
  readonly party: Party;
  readonly terms: Terms;
  readonly workbench: Workbench;
  readonly states: StateStore;
  readonly work: Work;
  readonly signal: AbortSignal;
}

/** What makes a retaken round's result differ: other weights to start from or, under privacy, other noise. */
interface Blinding {
  readonly start?: Tensors;
  readonly take?: number;
}

/** Trains, and saves the party's state before anything can announce it. */
export async function train(task: wire.TrainTask, context: RoundWork, blinding: Blinding = {}): Promise<Finding> {
  const { party, terms, workbench, states, work, signal } = context;
  const { job, offer, budget } = terms;
  const { round, steering: adjustments = NO_ADJUSTMENTS } = task;
  if (round < 1 || round > job.rounds) {
    const message = `The server asks to train round ${round}, against its job's rounds: ${job.rounds}. Tell its operator.`;
    throw new EntenteError('protocol', message);
  }
  const { rows } = workbench;
  const share = offer.weighted ? rows : 1;
  const before = await states.after(task.stateRound, workbench.model);
  // A warm start takes over the trainer's state, but its callbacks begin anew.
  const state = task.stateRound === 0 ? withoutCallbackState(before.extra) : before.extra;
  const feed = await party.tracking.feedOf(party.name, terms);
  const request: TrainRequest = {
    round,
    weights: new Map([...(blinding.start ?? work.weights), ...before.personal]),
    optimizerState: before.optimizerState,
    state,
    received: work.extra,
    share,
    signal,
    observer: feed,
    progress: (done, total) =>
      party.log.debug('Training.', { event: 'progress', round, rounds: job.rounds, done, total }),
  };
  let digest: string | undefined;
  const model = (): string => (digest ??= tensorsDigest(work.weights));
  const charge = budget && chargeFor(budget, { ...task, model: model(), take: blinding.take }, context);
  const result = await workbench.trainer.train({ ...request, adjustments }, charge).catch((error: unknown) => {
    throw error instanceof EntenteError && error.code === 'diverged' ? new SitOut(error.code, error.message) : error;
  });
  signal.throwIfAborted();
  const { loss, measures, own } = reportOf(result, budget);
  const packing = {
    compression: job.compression,
    base: work.weights,
    residual: before.residual,
    frozen: adjustments.frozen,
  };
  const { tensors, residual } = packUpdate(workbench, result, packing);
  const { optimizerState = new Map(), state: extra = state, summary = before.summary } = result;
  const personal = personalPart(workbench.model, result.weights);
  const savedState = await states.save(task, { before, after: { optimizerState, extra, residual, personal, summary } });
  feed?.trained(round, { ...own, train_loss: result.loss }, result.weights);
  const fields = { event: 'round', round, rounds: job.rounds, loss: result.loss, measures, ...budget?.spent() };
  const results = formatMeasures({ 'own loss': result.loss, ...measures });
  party.log.info(`Round ${round}/${job.rounds}: ${results}${budget ? `; ${budget.describe()}` : ''}`, fields);
  const blinded = async ({ take, repeats }: Retake): Promise<Finding> => {
    if (!budget) return train(task, context, { start: shiftedWeights(workbench.model, work.weights, tensors) });
    // A result that has changed has new noise already.
    return repeats ? train(task, context, { take }) : finding;
  };
  const finding: Finding = {
    own,
    plain: () => ({ tensors, details: { $case: 'trained', value: { rows, loss, measures, savedState } } }),
    masked: () => ({
      sum: roundSum(round),
      given: digestOfTask(context, { round, model: model(), adjustments }),
      measureNames: Object.keys(measures).sort(),
      savedState,
      blinded,
      terms: (names) => {
        const means = [loss, ...names.map((name) => measures[name]!)];
        return updateTerms(workbench, { tensors, base: work.weights, share, means });
      },
    }),
  };
  return finding;
}

/** What the server may hear of a round beside its tensors. Under privacy the place of the loss stays empty, at 0. */
function reportOf(
  { loss, measures = {} }: TrainResult,
  budget: Terms['budget'],
): { loss: number; measures: Measures; own: Measures } {
  if (budget) {
    // A measure that the trainer made from the loss is NaN, as the loss that it saw was.
    const known = Object.fromEntries(Object.entries(measures).filter(([, value]) => !Number.isNaN(value)));
    return { loss: 0, measures: known, own: { ...known, epsilon: budget.spent().epsilon } };
  }
  if (!Number.isFinite(loss)) throw diverged(`its loss is ${loss}`);
  return { loss, measures, own: { train_loss: loss, ...measures } };
}

/** A server that gave each party another model, or a rate of 0 to all but one, could single one out of the sum. */
export function digestOfTask(
  { party, terms, workbench }: RoundWork,
  { round, model, adjustments }: { round: number; model: string; adjustments?: Adjustments },
): string {
  party.log.debug(`Was given a model in round ${round}.`, { event: 'given', run: terms.offer.runId, round, model });
  return jsonDigest([workbench.model.schema, model, adjustments]);
}
