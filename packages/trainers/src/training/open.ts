import {
  EntenteError,
  formatShape,
  isRecord,
  parseSettings,
  quote,
  Random,
  sameShape,
  sizeOf,
  within,
  type Job,
  type Logger,
  type PrivacyCost,
  type Registry,
  type Tensor,
  type Tensors,
  type TensorSpec,
} from '#core';
import type { Dataset } from '#data';
import { parseNet, type Profile, type Runtime } from '#engine';
import { checkLabelRange } from '../losses/label-range.js';
import { parseLoss } from '../losses/loss.js';
import type { Model } from '../model/model.js';
import { Optimizer } from '../optimizers/optimizer.js';
import { parseSchedule } from '../optimizers/schedules.js';
import type { StageWorkers } from '../pipeline/connection.js';
import { checkPrivateNet } from '../privacy/coverage.js';
import { PrivacyGuard, type Charge } from '../privacy/guard.js';
import { protectionOf, type Protection } from '../privacy/protection.js';
import type { EpochSteering } from './course.js';
import { checkPartyMemory } from './memory.js';
import type { ExtraSpec, TrainerPlugin, TrainRequest, TrainResult } from './plugin.js';
import { checkRoundLength } from './settings.js';

export interface TrainerOptions {
  readonly profile?: Profile | undefined;
  readonly workers?: StageWorkers | undefined;
  /** As this party runs it. */
  readonly job: Job;
  readonly model: Model;
  readonly data: Dataset;
  readonly validation?: Dataset | undefined;
  readonly runtime: Runtime;
  readonly registry: Registry;
  readonly party: string;
  readonly log: Logger;
  /** Under privacy. By default it is for the rows of `data`, which a job that names a `group` refuses. */
  readonly protection?: Protection | undefined;
  /** The parameters that a callback can freeze, for which the optimizer counts its steps apart. */
  readonly clocks?: readonly string[] | undefined;
}

/** What callbacks and `local_steps` add to a request. `lrFactor` is the server's. */
interface Steered {
  readonly frozen?: readonly string[];
  readonly turn?: number;
  readonly steering?: EpochSteering | undefined;
  readonly lrFactor?: number;
}

/** A job's trainer, ready for rounds. */
export interface OpenTrainer {
  readonly extras: readonly ExtraSpec[];
  /** Under privacy, what all of the job's rounds cost. */
  readonly plannedCost: PrivacyCost | undefined;
  /** Under privacy it needs `charge`, and the result's loss must stay at the party. */
  train(request: TrainRequest & Steered, charge?: Charge): Promise<TrainResult>;
  close(): Promise<void>;
}

/** Checks all that can be checked about the net, loss, optimizers and schedule before any data is known. */
export function checkDefines(job: Job, registry: Registry): void {
  const net = parseNet(job.nn_define, registry);
  parseLoss(job.loss, registry);
  new Optimizer(job.optimizer, registry);
  for (const [party, { optimizer }] of Object.entries(job.party_settings)) {
    if (optimizer) within(`party_settings.${party}`, () => new Optimizer(optimizer, registry));
  }
  parseSchedule(job, registry);
  if (job.privacy) checkPrivateNet(net);
  const trainer = registry.find<TrainerPlugin>('trainer', job.trainer.name);
  trainer?.check?.(job, parseTrainer(job.trainer, registry).settings, registry);
}

/** The plugin that a job's `trainer` names, and its settings. */
export function parseTrainer(
  { name, version, ...given }: Job['trainer'],
  registry: Registry,
): { plugin: TrainerPlugin; settings: unknown } {
  const plugin = within('trainer.name', () => registry.get<TrainerPlugin>('trainer', name));
  if (typeof version === 'string')
    within('trainer.version', () => registry.require([{ ...plugin, version }], 'the job'));
  checkRoundLength(given);
  return { plugin, settings: parseSettings(plugin.settings, given, 'trainer') };
}

/** Starts the job's trainer on one party's data. */
export async function openTrainer({
  job,
  model,
  data,
  validation,
  registry,
  party,
  log,
  profile,
  workers,
  ...o
}: TrainerOptions): Promise<OpenTrainer> {
  const { plugin, settings } = parseTrainer(job.trainer, registry);
  const onDevice = o.runtime.options.executionProviders?.[0] !== 'cpu';
  checkPartyMemory(job, model, { registry, rows: data.rows, settings, onDevice });
  await checkLabelRange(parseLoss(job.loss, registry).plugin, model.schema, data);
  const optimizer = new Optimizer(job.optimizer, registry, o.clocks);
  const schedule = parseSchedule(job, registry);
  const extras = plugin.extras?.(model, settings) ?? [];
  const resets = isRecord(settings) && settings.optimizer_state === 'reset';
  const runtime = o.runtime.scope();
  try {
    const { privacy } = job;
    const guard =
      privacy &&
      (await PrivacyGuard.open({
        job,
        privacy,
        protection: o.protection ?? protectionOf(job, data),
        model,
        data,
        runtime,
        registry,
        log,
      }));
    const datasets = guard?.sealed(validation) ?? { data, validation };
    const trainer = await plugin.create({
      settings,
      model,
      optimizer,
      ...datasets,
      runtime,
      job,
      party,
      log,
      profile,
      workers,
    });
    return {
      extras,
      plannedCost: guard?.plannedCost(),
      async train({ lrFactor = 1, frozen = [], turn, ...request }, charge) {
        request.signal.throwIfAborted();
        const round = {
          ...request,
          optimizerState: resets ? new Map() : request.optimizerState,
          lr: schedule(optimizer.settings.lr, request.round) * lrFactor,
          frozen,
          turn: turn ?? request.round,
          random: new Random(job.seed, party, request.round),
        };
        const train = async (): Promise<TrainResult> => {
          const result = await trainer.train(round);
          return within(`The trainer ${quote(plugin.name)}`, () => checkResult(result, model, extras));
        };
        const { observer, steering } = request;
        const checked = await (guard ? guard.during({ charge, observer, steering }, train) : train());
        return resets ? { ...checked, optimizerState: new Map() } : checked;
      },
      async close() {
        try {
          await trainer.close?.();
        } finally {
          await runtime.close();
        }
      },
    };
  } catch (error) {
    await runtime.close();
    throw error;
  }
}

/** The result with its tensors in their declared order. A plugin in plain JavaScript can return anything. */
function checkResult(result: TrainResult, model: Model, declared: readonly ExtraSpec[]): TrainResult {
  if (!isRecord(result) || typeof result.loss !== 'number' || !isMap(result.weights)) {
    throw new EntenteError('plugin', 'its result lacks weights (a Map) or loss (a number). Return both from train.');
  }
  const { loss, optimizerState, state, measures, summary } = result;
  if (state && !(isMap(state.tensors) && isRecord(state.values))) {
    throw new EntenteError('plugin', 'its state is not { tensors, values }. Return a Map and an object.');
  }
  const odd = Object.entries(measures ?? {}).find(([, value]) => typeof value !== 'number');
  if (odd) throw new EntenteError('plugin', `its measure ${quote(odd[0])} is not a number. Put it in the summary.`);
  const sent = model.tensors.filter(({ name, frozen }) => !frozen || result.weights.has(name));
  const weights = inOrder(result.weights, sent, 'weights');
  const extras = inOrder(result.extras ?? new Map(), declared, 'extras');
  return { weights, loss, optimizerState, state, extras, measures, summary };
}

function isMap(value: unknown): boolean {
  return value instanceof Map;
}

function inOrder(tensors: Tensors, specs: readonly TensorSpec[], what: string): Tensors {
  const ordered = new Map<string, Tensor>();
  for (const { name, dtype, shape } of specs) {
    const tensor = tensors.get(name);
    if (tensor?.dtype !== dtype || !sameShape(tensor.shape, shape) || tensor.data.length !== sizeOf(shape)) {
      throw new EntenteError(
        'plugin',
        `its ${what} lack ${quote(name)} as ${dtype} ${formatShape(shape)}. Return it so.`,
      );
    }
    ordered.set(name, tensor);
  }
  const stranger = [...tensors.keys()].find((name) => !ordered.has(name));
  if (stranger === undefined) return ordered;
  throw new EntenteError(
    'plugin',
    `its ${what} hold ${quote(stranger)}, which is not declared. Remove it, or declare it in extras.`,
  );
}
