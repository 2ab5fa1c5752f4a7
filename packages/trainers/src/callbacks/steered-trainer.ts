import { z } from 'zod';
import { bytesOf, EntenteError, parseSettings, quote, type ExtraData, type Job, type Tensors } from '#core';
import { Evaluator } from '../inference/evaluator.js';
import type { Model } from '../model/model.js';
import type { Charge } from '../privacy/guard.js';
import { openTrainer, type OpenTrainer, type TrainerOptions } from '../training/open.js';
import type { ExtraSpec, TrainRequest, TrainResult } from '../training/plugin.js';
import { CALLBACK_PLUGINS, reduceLrOnPlateau } from './built-ins.js';
import { checkTrainerCallbacks } from './check.js';
import { entriesOf, planCallbacks, refuseValidation, type PlannedCallback } from './entries.js';
import { EpochCallbacks, epochsState, requireTrainable } from './epoch-callbacks.js';
import { Panel } from './panel.js';
import { reachOf, STEERING_TALLY, tensorsOf, type Reach } from './reach.js';

/** Among the values of the trainer's state, which never sees it. */
const STATE_KEY = 'entente/steering';
const ownState = z.object({ next_turn: z.int().optional(), callbacks: epochsState.optional() }).prefault({});

/** What the server's callbacks ask of one round. */
export interface Steering {
  readonly lrFactor: number;
  readonly frozen: readonly string[];
}

export const NO_STEERING: Steering = { lrFactor: 1, frozen: [] };

export interface SteeredResult extends TrainResult {
  /** The tensors that callbacks held frozen throughout the round. */
  readonly untouched: ReadonlySet<string>;
}

/** A job's trainer with its callbacks. */
export interface SteeredTrainer extends OpenTrainer {
  /** The job's net, with every layer unfrozen that a callback can unfreeze. */
  readonly model: Model;
  train(request: TrainRequest & { readonly steered?: Steering | undefined }, charge?: Charge): Promise<SteeredResult>;
}

/** A trainer's saved state without what belongs to the run that saved it. */
export function withoutSteering({ tensors, values }: ExtraData): ExtraData {
  return { tensors, values: Object.fromEntries(Object.entries(values).filter(([key]) => key !== STATE_KEY)) };
}

/** Starts the job's trainer and its callbacks on one party's data. A `rehearsal` is given no validation data. */
export async function openSteeredTrainer(
  options: TrainerOptions & { readonly rehearsal?: boolean },
): Promise<SteeredTrainer> {
  const { job, registry, log } = options;
  checkTrainerCallbacks(job, registry);
  const reach = reachOf(job, options.model);
  const { model } = reach;
  const planned = [...planCallbacks(job, 'trainer', registry, model.schema), ...reach.brought];
  const panel = new Panel(planned, { side: 'trainer', model, job, log, atFirst: reach.trainer.atFirst });
  const validate = validatorFor(planned, options);
  const steerable = tensorsOf(model, [...reach.server.layers, ...reach.trainer.layers]);
  const clocks = model.trainable.flatMap(({ name }) => (steerable.has(name) ? name : []));
  const trainer = await openTrainer({ ...options, model, clocks });
  const tally: ExtraSpec = {
    name: STEERING_TALLY,
    dtype: 'float64',
    shape: [1 + reach.trainer.layers.length],
    mode: 'sum',
  };
  const countsTurns = job.trainer.local_steps !== undefined;
  return {
    ...trainer,
    model,
    extras: reach.tallied ? [...trainer.extras, tally] : trainer.extras,
    async train({ steered = NO_STEERING, ...request }, charge) {
      checkSteering(steered, job, reach);
      const { round } = request;
      const saved = parseSettings(ownState, request.state.values[STATE_KEY], "The callbacks' saved state", 'folder');
      const state = withoutSteering(request.state);
      const callbacks = new EpochCallbacks(
        {
          panel,
          model,
          round,
          log,
          byServer: steered.frozen,
          withholdsLoss: job.privacy !== undefined,
          validate: validate && ((weights) => validate(weights, state)),
        },
        saved.callbacks ?? { epochs: 0, panel: panel.first },
      );
      const { frozen } = callbacks;
      const turn = saved.next_turn ?? round;
      const steering = panel.isEmpty ? undefined : callbacks;
      // The private loop compiles before the first hook can unfreeze anything.
      if (!steering || job.privacy) requireTrainable(model, frozen, round);
      const result = await trainer.train(
        { ...request, state, lrFactor: steered.lrFactor, frozen, turn, steering },
        charge,
      );
      if (steering && !callbacks.untouched) throw unsteerable(job, 'runs no callbacks');
      const held = callbacks.untouched ?? frozen;
      const untouched = tensorsOf(model, held);
      const moved = [...untouched].find((name) => !isSame(name, request.weights, result.weights));
      if (moved) throw unsteerable(job, `changes ${quote(moved)}, which a callback has frozen`);

      const flags = [callbacks.votesToStop, ...reach.trainer.layers.map((layer) => !held.includes(layer))];
      const extras = new Map(result.extras);
      if (reach.tallied)
        extras.set(tally.name, { dtype: 'float64', shape: tally.shape, data: Float64Array.from(flags, Number) });
      if (!steering && !countsTurns) return { ...result, extras, untouched };
      const { tensors, values } = result.state ?? state;
      const own = { next_turn: countsTurns ? turn + 1 : undefined, callbacks: steering?.state };
      return { ...result, extras, untouched, state: { tensors, values: { ...values, [STATE_KEY]: own } } };
    },
  };
}

/** Measures the party's own validation rows, if a callback watches them. */
function validatorFor(planned: readonly PlannedCallback[], options: Parameters<typeof openSteeredTrainer>[0]) {
  const { job, model, validation, runtime, registry } = options;
  if (job.privacy) return undefined;
  if (!validation && !options.rehearsal) {
    refuseValidation(
      planned,
      'a party has no validation data. Give it some, set validation.share, or set measure to train_loss.',
    );
  }
  const wanted = planned.some(({ watched }) => [...watched.values()].some(({ source }) => source !== 'training'));
  if (!wanted || !validation) return undefined;
  const evaluator = new Evaluator({ meta: { trainer: job.trainer, schema: model.schema }, model, runtime, registry });
  return (weights: Tensors, extra: ExtraData) => evaluator.measure(weights, validation, extra);
}

/** The job that the party accepted says how far the server's callbacks can go. */
function checkSteering({ lrFactor, frozen }: Steering, job: Job, { server }: Reach): void {
  const names = entriesOf(job, 'server').map(({ name }) => name);
  const isFree = names.some((name) => !CALLBACK_PLUGINS.some((plugin) => plugin.name === name));
  const [least, most] = isFree ? [0, Number.MAX_VALUE] : [names.includes(reduceLrOnPlateau.name) ? 0 : 1, 1];
  const stranger = frozen.find((layer) => !server.layers.includes(layer));
  const fault = !(lrFactor >= least && lrFactor <= most)
    ? `a factor of ${lrFactor} on the learning rate`
    : stranger !== undefined && `the layer ${quote(stranger)} to be frozen`;
  if (!fault) return;
  throw new EntenteError(
    'protocol',
    `The server asks for ${fault}, which its job's callbacks cannot. Tell its operator.`,
  );
}

function isSame(name: string, before: Tensors, after: Tensors): boolean {
  const [a, b] = [before.get(name)!, after.get(name)!];
  return a === b || Buffer.compare(bytesOf(a), bytesOf(b)) === 0;
}

function unsteerable(job: Job, fault: string): EntenteError {
  const message = `The trainer ${quote(job.trainer.name)} ${fault}. Build it on TrainingLoop or Epochs, or remove the callbacks.`;
  return new EntenteError('plugin', message);
}
