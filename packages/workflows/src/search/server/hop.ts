import { isPlausibleState, NO_EXTRA_DATA, STATE_PREFIX, type Checkpoint, type Tensors, type TensorSpec } from '#core';
import type { Answer } from '#server';
import { freezeScopeOf, type Adjustments } from '#trainers';
import type { TrainedRound } from '../../training/folder/held-round.js';
import { progressOf, roundsToKeep } from '../../training/folder/progress.js';
import { trainingFault } from '../../training/server/aggregation.js';
import type { TrainingContext } from '../../training/server/context.js';
import { modelContent } from '../../training/server/model-content.js';
import type { RoundStart } from '../../training/server/rounds.js';
import { meanOverRows, measuresOverRows } from '../../training/server/updates/round-updates.js';
import type { TrainOutput } from '../../training/tasks.js';
import { HOP } from '../tasks.js';
import type { HoppingModel } from './hop-store.js';
import type { Hop } from './schedule.js';
import type { Trial } from './trial.js';

/** The model that sets out from a checkpoint, or from the first weights. */
export function firstHop(trial: Trial, from: RoundStart | Checkpoint, { lrFactor, frozen }: Adjustments): HoppingModel {
  const saved = 'optimizerState' in from ? from : undefined;
  const states = saved ? progressOf(saved).states : [];
  return {
    weights: from.weights,
    optimizerState: carriedState(trial, saved?.optimizerState),
    visits: [],
    steering: { lrFactor, frozen: [...frozen] },
    states: states.map(([party, held]) => [party, { last: held.last, keep: roundsToKeep(held) }]),
  };
}

/** The model that sets out again before the `round` that it has just finished counts. */
export function nextRoundOf(trial: Trial, model: HoppingModel, round: number): HoppingModel {
  const states = new Map(model.states);
  for (const { party, saved_state: saved } of model.visits) {
    if (saved) states.set(party, { last: round, keep: [...(states.get(party)?.keep ?? []), round] });
  }
  return { ...model, optimizerState: carriedState(trial, model.optimizerState), visits: [], states: [...states] };
}

function carriedState({ candidate }: Trial, state: Tensors = new Map()): Tensors {
  return candidate.resetsOptimizer ? new Map() : state;
}

/** Sends a model to a party, and returns it trained. */
export function visit(
  { roster, ask }: TrainingContext,
  { trial, model, round, party }: Omit<Hop, 'configuration'> & { trial: Trial; model: HoppingModel },
): Promise<{ model: HoppingModel; seconds: number }> {
  const { weights, optimizerState, steering } = model;
  const scoped = freezeScopeOf(trial.candidate.job, trial.model).model;
  const { shared } = scoped.withFrozen(steering.frozen);
  const { last: stateRound = 0, keep: keepRounds = [] } = new Map(model.states).get(party) ?? {};
  const question = {
    ...roster.chosen([party], []),
    label: `Round ${round}`,
    ...modelContent(scoped, weights),
    input: { round, stateRound, keepRounds, steering },
    extra: optimizerState,
    expects(announced: readonly TensorSpec[]): readonly TensorSpec[] {
      const state = announced.slice(shared.length).filter(({ name }) => name.startsWith(STATE_PREFIX));
      return [...shared, ...(isPlausibleState(state, trial.model.tensors) ? state : [])];
    },
    check: (_: string, { output }: Answer<TrainOutput>) => trainingFault(output),
  };
  return ask(HOP, question, (answers) => {
    const { specs, upload, output, ownMeasures: own, seconds } = answers.get(party)!;
    const { rows, loss, measures } = output.report!;
    const tensors = specs.map(({ name, shape }) => [name, upload.copy(name, shape)] as const);
    const state = tensors
      .slice(shared.length)
      .map(([name, tensor]) => [name.slice(STATE_PREFIX.length), tensor] as const);
    const trained = {
      ...model,
      weights: new Map([...weights, ...tensors.slice(0, shared.length)]),
      optimizerState: new Map(state),
      visits: [...model.visits, { party, rows, loss, measures, own, saved_state: output.savedState }],
    };
    return { model: trained, seconds };
  });
}

/** A model that has been to every party, as a trained round. `roster` is in name order. */
export function trainedRoundOf(
  model: HoppingModel,
  roster: readonly string[],
): TrainedRound & { optimizerState: Tensors } {
  const visits = roster.map((name) => model.visits.find(({ party }) => party === name)!);
  return {
    weights: model.weights,
    optimizerState: model.optimizerState,
    extra: NO_EXTRA_DATA,
    loss: meanOverRows(visits, ({ loss }) => loss),
    measures: measuresOverRows(visits),
    savedState: new Map(visits.map(({ party, saved_state: saved }) => [party, saved])),
    own: new Map(visits.map(({ party, own }) => [party, own])),
  };
}
