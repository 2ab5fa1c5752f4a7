import { z } from 'zod';
import {
  bytesOf,
  EntenteError,
  parseSettings,
  quote,
  Registry,
  type ExtraData,
  type Job,
  type Logger,
  type Tensors,
} from '#core';
import type { Dataset } from '#data';
import { Runtime } from '#engine';
import { Evaluator } from '../evaluation/evaluator.js';
import { Model } from '../model/model.js';
import type { ExtraSpec, Round, TrainRequest, TrainResult } from '../training/plugin.js';
import { checkAdjustments, type Adjustments } from './adjustments.js';
import { CallbackList } from './callback-list.js';
import { checkTrainerCallbacks } from './check.js';
import { planCallbacks, refuseValidation, type PlannedCallback } from './entries.js';
import { EpochCallbacks, epochsState, requireTrainable } from './epoch-callbacks.js';
import { CALLBACK_VOTES, freezeScopeOf, tensorsOf, type FreezeScope } from './freeze-scope.js';

/** Among the values of the trainer's state, which never sees it. State folders have it under this name. */
const STATE_KEY = 'entente/steering';
const ownState = z.object({ next_turn: z.int().optional(), callbacks: epochsState.optional() }).prefault({});

/** A trainer's saved state without what belongs to the run that saved it. */
export function withoutCallbackState({ tensors, values }: ExtraData): ExtraData {
  return { tensors, values: Object.fromEntries(Object.entries(values).filter(([key]) => key !== STATE_KEY)) };
}

export interface PartyCallbacksSetup {
  readonly job: Job;
  readonly model: Model;
  readonly validation?: Dataset | undefined;
  /** A dry run is given no validation data, though the party may have some. */
  readonly dryRun?: boolean | undefined;
  readonly runtime: Runtime;
  readonly registry: Registry;
  readonly log: Logger;
}

export interface LocalTrainResult extends TrainResult {
  /** The tensors that callbacks held frozen throughout the round. */
  readonly untouched: ReadonlySet<string>;
}

/** What the callbacks give the trainer for one round. */
export interface CallbackRound extends Pick<Round, 'round' | 'weights' | 'state' | 'frozen'> {
  readonly turn: number;
  /** Absent if the party has no callbacks of its own. */
  readonly callbacks: EpochCallbacks | undefined;
}

/** A party's callbacks for a whole run, and its part in the server's. */
export class PartyCallbacks {
  /** The job's net, with every layer unfrozen that a callback can unfreeze. */
  readonly model: Model;
  /** The parameters that a callback can freeze. */
  readonly freezable: readonly string[];
  /** What the party sends beside the trainer's own extras. */
  readonly extras: readonly ExtraSpec[];
  readonly #scope: FreezeScope;
  readonly #list: CallbackList;
  readonly #evaluator: Evaluator | undefined;

  constructor(private readonly setup: PartyCallbacksSetup) {
    const { job, registry, log } = setup;
    checkTrainerCallbacks(job, registry);
    this.#scope = freezeScopeOf(job, setup.model);
    const { model, server, trainer, brought, tallied } = this.#scope;
    const planned = [...planCallbacks(job, 'trainer', registry, model.schema), ...brought];
    this.#list = new CallbackList(planned, { side: 'trainer', model, job, log, atFirst: trainer.atFirst });
    this.#evaluator = evaluatorFor(planned, setup);
    const freezable = tensorsOf(model, [...server.layers, ...trainer.layers]);
    this.model = model;
    this.freezable = model.trainable.flatMap(({ name }) => (freezable.has(name) ? name : []));
    const shape = [1 + trainer.layers.length];
    this.extras = tallied ? [{ name: CALLBACK_VOTES, dtype: 'float64', shape, mode: 'sum' }] : [];
  }

  /** Checks what the server asks, and takes the callbacks' state out of the trainer's. */
  beginRound(request: TrainRequest, adjustments: Adjustments): CallbackRound {
    const { job, validation, log } = this.setup;
    const [{ round, weights }, model, list, evaluator] = [request, this.model, this.#list, this.#evaluator];
    checkAdjustments(adjustments, job, this.#scope);
    const saved = parseSettings(ownState, request.state.values[STATE_KEY], "The callbacks' saved state", 'folder');
    const state = withoutCallbackState(request.state);
    const callbacks = new EpochCallbacks(
      {
        list,
        model,
        round,
        log,
        byServer: adjustments.frozen,
        withholdsLoss: job.privacy !== undefined,
        validate: evaluator && validation && ((now) => evaluator.measure(now, validation, state)),
      },
      saved.callbacks ?? { epochs: 0, panel: list.first },
    );
    const { frozen } = callbacks;
    // The private loop compiles before the first hook can unfreeze anything.
    if (list.isEmpty || job.privacy) requireTrainable(model, frozen, round);
    const turn = saved.next_turn ?? round;
    return { round, weights, state, frozen, turn, callbacks: list.isEmpty ? undefined : callbacks };
  }

  /** Checks that the trainer obeyed, and adds the votes and the callbacks' state to its result. */
  endRound({ weights, state, frozen, turn, callbacks }: CallbackRound, result: TrainResult): LocalTrainResult {
    const { job } = this.setup;
    if (callbacks && !callbacks.untouched) throw ignoresCallbacks(job, 'runs no callbacks');
    const held = callbacks?.untouched ?? frozen;
    const untouched = tensorsOf(this.model, held);
    const moved = [...untouched].find((name) => !isSame(name, weights, result.weights));
    if (moved) throw ignoresCallbacks(job, `changes ${quote(moved)}, which a callback has frozen`);

    const trained = this.#scope.trainer.layers.map((layer) => !held.includes(layer));
    const votes = Float64Array.from([callbacks?.votesToStop ?? false, ...trained], Number);
    const extras = new Map(result.extras);
    for (const { name, shape } of this.extras) extras.set(name, { dtype: 'float64', shape, data: votes });

    const countsTurns = job.trainer.local_steps !== undefined;
    if (!callbacks && !countsTurns) return { ...result, extras, untouched };
    const { tensors, values } = result.state ?? state;
    const own = { next_turn: countsTurns ? turn + 1 : undefined, callbacks: callbacks?.state };
    return { ...result, extras, untouched, state: { tensors, values: { ...values, [STATE_KEY]: own } } };
  }
}

/** For the party's own validation rows, if a callback watches them. */
function evaluatorFor(planned: readonly PlannedCallback[], setup: PartyCallbacksSetup): Evaluator | undefined {
  const { job, model, validation, runtime, registry } = setup;
  if (job.privacy) return undefined;
  if (!validation && !setup.dryRun) {
    refuseValidation(
      planned,
      'a party has no validation data. Give it some, set validation.share, or set measure to train_loss.',
    );
  }
  const wanted = planned.some(({ watched }) => [...watched.values()].some(({ source }) => source !== 'training'));
  if (!wanted || !validation) return undefined;
  return new Evaluator({ meta: { trainer: job.trainer, schema: model.schema }, model, runtime, registry });
}

function isSame(name: string, before: Tensors, after: Tensors): boolean {
  const [a, b] = [before.get(name)!, after.get(name)!];
  return a === b || Buffer.compare(bytesOf(a), bytesOf(b)) === 0;
}

function ignoresCallbacks(job: Job, fault: string): EntenteError {
  const message = `The trainer ${quote(job.trainer.name)} ${fault}. Build it on TrainingLoop or Epochs, or remove the callbacks.`;
  return new EntenteError('plugin', message);
}
