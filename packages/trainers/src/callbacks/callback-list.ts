import { z } from 'zod';
import {
  EntenteError,
  isExternal,
  isRecord,
  listOf,
  messageOf,
  parseSettings,
  printable,
  quote,
  within,
  type Job,
  type Json,
  type Logger,
  type Measures,
} from '#core';
import type { Model } from '../model/model.js';
import type { Callback, Decision } from './callback.js';
import type { PlannedCallback, Side } from './entries.js';
import { liesIn } from './freeze-scope.js';

const names = z.array(z.string());

/** All that one side's callbacks carry from round to round. */
export const callbackListState = z.object({
  frozen: names,
  callbacks: z.array(z.object({ state: z.custom<Json>().optional(), lr_factor: z.number() })),
});

export type CallbackListState = z.output<typeof callbackListState>;

/** What a callback changed. */
export const callbackAction = z.object({
  callback: z.string(),
  /** Its own new factor. */
  lr_factor: z.number().optional(),
  freeze: names.optional(),
  unfreeze: names.optional(),
  stop: z.string().optional(),
  end_round: z.literal(true).optional(),
});

export type CallbackAction = z.output<typeof callbackAction>;

export interface HookResult {
  readonly state: CallbackListState;
  readonly actions: readonly CallbackAction[];
}

type Hook = keyof Callback;
/** A hook's argument without what the list adds. `lr` is the rate before this side's factors. */
type Facts<H extends Hook> = Omit<Parameters<NonNullable<Callback[H]>>[0], 'state' | 'lrFactor' | 'frozen'>;

const adjusting = z.strictObject({
  state: z.unknown().optional(),
  lrFactor: z.number().min(0).optional(),
  freeze: names.optional(),
  unfreeze: names.optional(),
});
const ending = adjusting.extend({ stop: z.string().min(1).optional() });
/** What each hook may return. */
const DECISIONS = {
  beforeRound: adjusting,
  afterRound: ending,
  beforeEpoch: adjusting,
  afterEpoch: ending.extend({ endRound: z.boolean().optional() }),
};

export interface CallbackListSetup {
  readonly side: Side;
  readonly model: Model;
  readonly job: Job;
  readonly log: Logger;
  /** The layers that this side holds frozen as the run begins. */
  readonly atFirst: readonly string[];
}

/** One side's callbacks. It keeps nothing that counts: state goes in and comes out. */
export class CallbackList {
  readonly first: CallbackListState;
  readonly #members: readonly (PlannedCallback & { readonly hooks: Callback })[];
  readonly #missed = new Set<string>();

  constructor(
    planned: readonly PlannedCallback[],
    private readonly setup: CallbackListSetup,
  ) {
    this.#members = planned.map((callback) => ({
      ...callback,
      hooks: within(callback.place, () => start(callback, setup)),
    }));
    this.first = { frozen: [...setup.atFirst], callbacks: planned.map(() => ({ lr_factor: 1 })) };
  }

  get isEmpty(): boolean {
    return this.#members.length === 0;
  }

  /** Calls a hook of each callback in the job's order. Each sees what those before it have changed. */
  async call<H extends Hook>(hook: H, before: CallbackListState, facts: Facts<H>): Promise<HookResult> {
    let now = before;
    const actions: CallbackAction[] = [];
    for (const [index, member] of this.#members.entries()) {
      const own = now.callbacks[index]!;
      const lr = (facts as Facts<Hook>).lr * lrFactorOf(now);
      const moment = {
        ...facts,
        lr,
        state: structuredClone(own.state),
        lrFactor: own.lr_factor,
        frozen: [...now.frozen],
      };
      const hooks = member.hooks as Partial<Record<Hook, (moment: unknown) => unknown>>;
      const answer = await Promise.resolve()
        .then(() => hooks[hook]?.(moment))
        .catch((error: unknown) => {
          throw crashOf(member, hook, error);
        });
      if (answer === undefined) continue;
      const [next, action] = within(`${member.place}, ${hook}`, () => {
        const decision = parseSettings(DECISIONS[hook], answer, '', 'plugin') as Decision;
        return this.#apply(decision, index, now);
      });
      now = next;
      if (Object.values<unknown>(action).some((change) => change !== undefined))
        actions.push({ callback: member.name, ...action });
    }
    return { state: now, actions };
  }

  /** What the callbacks are shown. A validation without a loss met NaN, and all that they watch in it is NaN then. */
  measuresOf(training: Measures, validation: Measures | undefined): Measures {
    const watched = this.#members.flatMap(({ place, watched }) =>
      Array.from(watched, ([name, { source }]) => ({ place, name, source })),
    );
    // A net's validation lacks the loss only if it was not finite. A script need not report one.
    const broken = validation && !isExternal(this.setup.job) && !Object.hasOwn(validation, 'loss');
    const lost = broken
      ? ['loss', ...watched.flatMap(({ name, source }) => (source === 'validation' ? name : []))]
      : [];
    const measures = { ...training, ...validation, ...Object.fromEntries(lost.map((name) => [name, NaN])) };
    for (const { place, name, source } of watched) {
      if (Object.hasOwn(measures, name) || (source === 'validation' && !validation) || this.#missed.has(name)) continue;
      this.#missed.add(name);
      this.setup.log.warn(`${place} watches ${quote(name)}, which was not measured. It does nothing without it.`);
    }
    return measures;
  }

  #apply(
    decision: Decision,
    index: number,
    old: CallbackListState,
  ): [CallbackListState, Omit<CallbackAction, 'callback'>] {
    const { model } = this.setup;
    const own = old.callbacks[index]!;
    const { lrFactor = own.lr_factor, freeze = [], unfreeze = [], stop, endRound } = decision;
    const layers = model.layers.map(({ name }) => name);
    const allowed = this.#members[index]!.layers;
    const unknown = [...freeze, ...unfreeze].find((name) => !layers.includes(name) || !liesIn(name, allowed));
    if (unknown !== undefined) {
      const advice = 'A plugin must declare freezes, and the job must list the layer in its entry, under layers.';
      throw new EntenteError('plugin', `it may not freeze or unfreeze the layer ${quote(unknown)}. ${advice}`);
    }
    const frozen = layers.filter(
      (name) => (old.frozen.includes(name) || liesIn(name, freeze)) && !liesIn(name, unfreeze),
    );
    const state = decision.state === undefined ? own.state : asSaved(decision.state);
    const action = {
      lr_factor: lrFactor === own.lr_factor ? undefined : lrFactor,
      freeze: without(frozen, old.frozen),
      unfreeze: without(old.frozen, frozen),
      stop,
      end_round: endRound ? (true as const) : undefined,
    };
    return [{ frozen, callbacks: old.callbacks.with(index, { state, lr_factor: lrFactor }) }, action];
  }
}

export function lrFactorOf({ callbacks }: CallbackListState): number {
  return callbacks.reduce((product, { lr_factor: factor }) => product * factor, 1);
}

/** "reduce_lr_on_plateau sets its factor on the learning rate to 0.1". */
export function describeAction({
  callback,
  lr_factor: factor,
  freeze,
  unfreeze,
  stop,
  end_round,
}: CallbackAction): string {
  const layers = (list: readonly string[]): string => `${list.length === 1 ? 'layer' : 'layers'} ${listOf(list)}`;
  const parts = [
    factor !== undefined && `sets its factor on the learning rate to ${Number(factor.toPrecision(4))}`,
    freeze && `freezes ${layers(freeze)}`,
    unfreeze && `unfreezes ${layers(unfreeze)}`,
    end_round && 'ends the round',
    stop && `asks to stop: ${stop}`,
  ];
  return printable(`${callback} ${listOf(parts.filter((part) => typeof part === 'string'))}`);
}

function start(
  { create, settings, layers, watched }: PlannedCallback,
  { side, model, job, log }: CallbackListSetup,
): Callback {
  const direction = (measure: string): 'lower' | 'higher' => {
    if (watched.has(measure)) return watched.get(measure)!.direction;
    throw new EntenteError('plugin', `it asks for the direction of ${quote(measure)}. List that in its watches.`);
  };
  const hooks = create({ settings, layers, direction, model, job, log });
  const wanted: Hook[] = side === 'server' ? ['beforeRound', 'afterRound'] : ['beforeEpoch', 'afterEpoch'];
  if (isRecord(hooks) && wanted.some((hook) => typeof hooks[hook] === 'function')) return hooks;
  const advice = `A callback for ${side === 'server' ? 'epochs goes under trainer.callbacks' : 'rounds goes under callbacks'}.`;
  throw new EntenteError('job', `it has neither ${wanted.join(' nor ')}, so it would never run here. ${advice}`);
}

/** A crash stays an unexpected error: its stack is shown, and its text, which may quote data, is not sent on. */
function crashOf({ name }: PlannedCallback, hook: Hook, error: unknown): Error {
  if (error instanceof EntenteError) return error;
  const message = `The callback ${quote(name)} failed in ${hook}: ${messageOf(error)}`;
  const crash = new Error(message, { cause: error });
  if (error instanceof Error) crash.stack = `${message}\n${error.stack ?? ''}`;
  return crash;
}

function without(layers: readonly string[], others: readonly string[]): string[] | undefined {
  const rest = layers.filter((name) => !others.includes(name));
  return rest.length > 0 ? rest : undefined;
}

/** As it will be read back, so that a callback sees the same with and without a restart. */
function asSaved(state: Json): Json {
  const checked = (_: string, value: unknown): unknown => {
    const isPlain =
      typeof value === 'object'
        ? value === null ||
          Array.isArray(value) ||
          [Object.prototype, null].includes(Object.getPrototypeOf(value) as object)
        : ['string', 'boolean', 'undefined'].includes(typeof value) || Number.isFinite(value);
    if (isPlain) return value;
    throw new EntenteError(
      'plugin',
      'its state cannot be saved. Keep to finite numbers, text, booleans, lists and plain objects.',
    );
  };
  return JSON.parse(JSON.stringify(state, checked)) as Json;
}
