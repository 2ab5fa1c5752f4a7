import { TaskDeclined, type Contribution, type LocalResult, type Retake } from '#client';
import { EntenteError, formatMeasures, jsonDigest, type Measures, type Tensors } from '#core';
import { withoutCallbackState, type Adjustments, type TrainRequest } from '#trainers';
import type { TrainInput, TrainOutput } from '../tasks.js';
import type { AcceptedRun } from './accepted-job.js';
import { shiftedWeights } from './blinding.js';
import { chargeFor } from './privacy/charge.js';
import type { RoundContext, RoundTraining } from './task-context.js';
import { diverged, packUpdate, personalPart, updateTerms } from './update.js';

/** The name of a round's sum of updates. */
const roundSum = (round: number): string => `round ${round}`;
export const isRoundSum = (sum: string): boolean => /^round \d+$/.test(sum);

/** What makes a retaken round's result differ: other weights to start from or, under privacy, other noise. */
interface Blinding {
  readonly start?: Tensors;
  readonly take?: number;
}

/** Trains, and saves the party's state before anything can announce it. */
export async function train(task: TrainInput, context: RoundContext, blinding: Blinding = {}): Promise<LocalResult> {
  const { party, accepted, net, states, weights, signal } = context;
  const { job, offer, budget } = accepted;
  const { round, steering: adjustments } = task;
  if (round < 1 || round > job.rounds) {
    const message = `The server asks to train round ${round}, against its job's rounds: ${job.rounds}. Tell its operator.`;
    throw new EntenteError('protocol', message);
  }
  const shareOf = (rows: number): number => (offer.weighted ? rows : 1);
  const before = await states.after(task.stateRound, net.model);
  // A warm start takes over the trainer's state, but its callbacks begin anew.
  const state = task.stateRound === 0 ? withoutCallbackState(before.extra) : before.extra;
  const feed = await party.tracking.feedOf(party.name, accepted);
  const request: TrainRequest = {
    round,
    weights: new Map([...(blinding.start ?? weights), ...before.personal]),
    optimizerState: before.optimizerState,
    state,
    received: { tensors: context.extra, values: task.received ?? {} },
    share: shareOf(net.rows),
    signal,
    observer: feed,
    progress: (done, total) =>
      party.log.debug('Training.', { event: 'progress', round, rounds: job.rounds, done, total }),
  };
  const charge = budget && chargeFor(budget, { ...task, model: context.digest(), take: blinding.take }, context);
  const result = await net.trainer.train({ ...request, adjustments }, charge).catch((error: unknown) => {
    throw error instanceof EntenteError && error.code === 'diverged'
      ? new TaskDeclined(error.code, error.message)
      : error;
  });
  signal.throwIfAborted();
  const { rows = net.rows, withoutLoss } = result;
  const ownLoss = withoutLoss ? NaN : result.loss;
  const { loss, measures, own } = reportOf(result, budget);
  const packing = {
    compression: job.compression,
    base: weights,
    residual: before.residual,
    frozen: adjustments.frozen,
  };
  const { tensors, residual } = packUpdate(net, result, packing);
  const { optimizerState = new Map(), state: extra = state, summary = before.summary } = result;
  const personal = personalPart(net.model, result.weights);
  const savedState = await states.save(task, { before, after: { optimizerState, extra, residual, personal, summary } });
  feed?.trained(round, { ...own, train_loss: ownLoss }, result.weights);
  const fields = { event: 'round', round, rounds: job.rounds, loss: ownLoss, measures, ...budget?.spent() };
  const results = formatMeasures({ ...(withoutLoss ? { rows } : { 'own loss': ownLoss }), ...measures });
  party.log.info(`Round ${round}/${job.rounds}: ${results}${budget ? `; ${budget.describe()}` : ''}`, fields);
  const blinded = async ({ take, repeats }: Retake): Promise<Contribution> => {
    if (!budget) return (await train(task, context, { start: shiftedWeights(net.model, weights, tensors) })).masked();
    // A result that has changed has new noise already.
    return (repeats ? await train(task, context, { take }) : update).masked();
  };
  const said: TrainOutput = { savedState, withoutLoss: budget ? undefined : withoutLoss };
  const update: LocalResult = {
    own,
    plain: () => ({ tensors, output: { ...said, report: { rows, loss, measures } } satisfies TrainOutput }),
    masked: () => ({
      sum: roundSum(round),
      given: digestOfTask(context, { round, model: context.digest(), adjustments }),
      measureNames: Object.keys(measures).sort(),
      output: said,
      blinded,
      terms: (names) => {
        const means = [loss, ...names.map((name) => measures[name]!)];
        return updateTerms({ ...net, rows }, { tensors, base: weights, share: shareOf(rows), means });
      },
    }),
  };
  return update;
}

/** What the server may hear of a round beside its tensors. Under privacy the place of the loss stays empty, at 0. */
function reportOf(
  { loss, withoutLoss, measures = {} }: RoundTraining,
  budget: AcceptedRun['budget'],
): { loss: number; measures: Measures; own: Measures } {
  if (budget) {
    // A measure that the trainer made from the loss is NaN, as the loss that it saw was.
    const known = Object.fromEntries(Object.entries(measures).filter(([, value]) => !Number.isNaN(value)));
    return { loss: 0, measures: known, own: { ...known, epsilon: budget.spent().epsilon } };
  }
  if (!Number.isFinite(loss)) throw diverged(`its loss is ${loss}`);
  return { loss, measures, own: { ...(!withoutLoss && { train_loss: loss }), ...measures } };
}

/** A server that gave each party another model, or a rate of 0 to all but one, could single one out of the sum. */
export function digestOfTask(
  { party, accepted, net }: RoundContext,
  { round, model, adjustments }: { round: number; model: string; adjustments?: Adjustments },
): string {
  party.log.debug(`Was given a model in round ${round}.`, { event: 'given', run: accepted.offer.runId, round, model });
  return jsonDigest([net.model.schema, model, adjustments]);
}
