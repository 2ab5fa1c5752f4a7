import { EntenteError, formatMeasures, jsonDigest, tensorsDigest, type wire } from '#core';
import type { TrainerPlugin } from '#trainers';
import { NEW_STATE } from '../state/warm-state.js';
import { totalsFinding, type Finding } from './reply.js';
import { digestOfTask, type RoundWork } from './round.js';
import { SitOut } from './sit-out.js';
import type { Workbench } from './workbench.js';

export async function validate(task: wire.ValidateTask, context: RoundWork): Promise<Finding> {
  const { party, terms, workbench } = context;
  const { round } = task;
  // Zeros in its place would count as a peer, and show the other party's measures.
  if (!workbench.validation) throw new SitOut('data', 'it has no validation data any more');
  if (round === 0 && task.scoreCuts.length === 0) await checkGivenModel(context);
  const finding = await tallyRows(task, context, { ...workbench.validation, sum: `the validation of round ${round}` });
  if (task.scoreCuts.length > 0) return finding;
  (await party.tracking.feedOf(party.name, terms))?.validated(round, finding.own);
  const fields = { event: 'validation', round, measures: finding.own };
  const lead = round === 0 ? "The given model on this party's rows:" : `Round ${round}: own validation`;
  party.log.info(`${lead} ${formatMeasures(finding.own)}`, fields);
  return finding;
}

/** The server's copy of an earlier run's model lacks what stayed at the parties. */
async function checkGivenModel({ party, terms, workbench: { model }, states }: RoundWork): Promise<void> {
  if (!terms.offer.warmStart) return;
  const state = await states.after(0, model);
  if (model.tensors.some(({ name, personal, frozen }) => personal && !frozen && !state.personal.has(name))) {
    const message = `The given model has personal layers, and this party holds none for it. Give it the --state that it was trained with, or take it off the roster.`;
    throw new EntenteError('model', message);
  }
  if (state === NEW_STATE && party.registry.get<TrainerPlugin>('trainer', terms.job.trainer.name).predict) {
    party.log.warn("This party holds no state for the given model, so the trainer's own predict runs without any.");
  }
}

/** The tally of these rows or, if the task has cuts, their recount. Both are parts of one sum, over the same parties. */
export async function tallyRows(
  { round, stateRound, scoreCuts }: wire.ValidateTask,
  context: RoundWork,
  { data, evaluator, sum }: NonNullable<Workbench['validation']> & { readonly sum: string },
): Promise<Finding> {
  const { workbench, states, work, signal } = context;
  const { extra, personal } = await states.after(stateRound, workbench.model);
  const trial = { weights: new Map([...work.weights, ...personal]), data, extra, signal };
  const part = scoreCuts.length > 0 ? jsonDigest(scoreCuts) : undefined;
  // Other cuts for one party would keep its counts apart in the sum.
  const given = (): string => jsonDigest([digestOfTask(context, { round, model: tensorsDigest(work.weights) }), part]);
  if (part) return totalsFinding(await evaluator.recount(trial, scoreCuts), { sum, part, given });
  const { tally, measures } = await evaluator.tally(trial);
  if (!tally.every(Number.isFinite)) throw new SitOut('diverged', "the model's outputs on its rows are not finite");
  return totalsFinding(tally, { sum, given, own: measures });
}
