import {
  decisionFacts,
  decisionMeasures,
  decisionSuffix,
  EntenteError,
  formatMeasures,
  tensorsDigest,
  type Measures,
} from '#core';
import type { wire } from '#protocol';
import { evaluationOfTally, type EvaluationRequest, type TrainerPlugin } from '#trainers';
import { NEW_STATE } from '../state/warm-state.js';
import { totalsFinding, type Finding } from './reply.js';
import { digestOfTask, type RoundWork } from './round.js';
import { SitOut } from './sit-out.js';
import { smallestCellOf } from './validation-rows.js';
import type { Workbench } from './workbench.js';

type Validation = NonNullable<Workbench['validation']>;

export async function validate(task: wire.ValidateTask, context: RoundWork): Promise<Finding> {
  const { round } = task;
  const validation = validationOf(context);
  if (round === 0) await checkGivenModel(context);
  const rows = { ...validation, people: context.terms.people.validation, sum: `the tally of round ${round}` };
  const { finding, measures } = await tallyRows(task, context, rows);
  await noteOwn(task, measures, context);
  return finding;
}

/** For the party's own log alone. */
export async function validateAlone(task: wire.ValidateTask, context: RoundWork): Promise<void> {
  const { data, evaluator } = validationOf(context);
  const { measures } = await evaluator.evaluate({ ...(await modelOf(task, context)), data });
  await noteOwn(task, measures, context);
}

function validationOf({ workbench }: RoundWork): Validation {
  // Zeros in its place would count as a peer, and show the other party's measures.
  if (!workbench.validation) throw new SitOut('data', 'it has no validation data');
  return workbench.validation;
}

async function noteOwn(
  { round, threshold }: wire.ValidateTask,
  measures: Measures,
  { party, terms, workbench }: RoundWork,
): Promise<void> {
  const decision = decisionFacts(workbench.model.schema, threshold);
  (await party.tracking.feedOf(party.name, terms))?.validated(round, { ...measures, ...decisionMeasures(decision) });
  const lead = round === 0 ? "The given model on this party's rows:" : `Round ${round}: own validation`;
  party.log.info(`${lead} ${formatMeasures(measures)}${decisionSuffix(decision)}`, {
    event: 'validation',
    round,
    measures,
    ...decision,
  });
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

async function modelOf(
  { stateRound, threshold }: wire.ValidateTask,
  { workbench, states, work, signal }: RoundWork,
): Promise<Omit<EvaluationRequest, 'data'>> {
  const { extra, personal } = await states.after(stateRound, workbench.model);
  return { weights: new Map([...work.weights, ...personal]), extra, signal, thresholding: threshold };
}

/** The exact `measures` stay at the party. Those in the finding tell no more than its tally does. */
export async function tallyRows(
  task: wire.ValidateTask,
  context: RoundWork,
  { data, people, evaluator, sum }: Validation & Pick<EvaluationRequest, 'people'> & { readonly sum: string },
): Promise<{ finding: Finding; measures: Measures }> {
  const { party, workbench, work } = context;
  const request = { ...(await modelOf(task, context)), data, people };
  const { tally, measures } = await evaluator.tally(request, smallestCellOf(party));
  if (!tally) throw new SitOut('policy', 'its rows are fewer than its smallest cell');
  if (!tally.every(Number.isFinite)) throw new SitOut('diverged', "the model's outputs on its rows are not finite");
  const given = (): string => digestOfTask(context, { round: task.round, model: tensorsDigest(work.weights) });
  const reading = { schema: workbench.model.schema, registry: party.registry, thresholding: task.threshold };
  const own = evaluationOfTally(tally, reading).measures;
  return { finding: totalsFinding(tally, { sum, given, own }), measures };
}
