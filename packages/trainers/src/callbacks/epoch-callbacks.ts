import { z } from 'zod';
import { EntenteError, jsonDigest, listOf, type Logger, type Measures, type Tensors } from '#core';
import type { Model } from '../model/model.js';
import type { EpochFacts, EpochHooks, EpochTerms } from '../training/run-epochs.js';
import { callbackListState, describeAction, lrFactorOf, type CallbackList, type HookResult } from './callback-list.js';

/** A party's callbacks between two rounds, as its state folder has them. `panel` is the list's state. */
export const epochsState = z.object({ epochs: z.int(), panel: callbackListState });

type EpochsState = z.output<typeof epochsState>;

interface EpochCallbacksSetup {
  readonly list: CallbackList;
  readonly model: Model;
  readonly round: number;
  /** The layers that the server holds frozen. The party cannot unfreeze them. */
  readonly byServer: readonly string[];
  /** Under privacy a callback may go only by the weights, which the noise covers. */
  readonly withholdsLoss: boolean;
  readonly validate: ((weights: Tensors) => Promise<Measures>) | undefined;
  readonly log: Logger;
}

/** A party's callbacks in one round. */
export class EpochCallbacks implements EpochHooks {
  readonly digest: string;
  votesToStop = false;
  /** The layers that have been frozen in every epoch so far. Undefined before the first. */
  untouched: readonly string[] | undefined;

  constructor(
    private readonly setup: EpochCallbacksSetup,
    public state: EpochsState,
  ) {
    this.digest = jsonDigest(state);
  }

  /** The layers that either side holds frozen now. */
  get frozen(): string[] {
    const held = [...this.setup.byServer, ...this.state.panel.frozen];
    return this.setup.model.layers.flatMap(({ name }) => (held.includes(name) ? name : []));
  }

  async before({ lr, weights }: EpochFacts): Promise<EpochTerms> {
    const { list, model, round } = this.setup;
    const count = this.state.epochs + 1;
    this.#accept('Before', count, await list.call('beforeEpoch', this.state.panel, { round, count, lr, weights }));
    const { frozen } = this;
    requireTrainable(model, frozen, round);
    this.untouched = frozen.filter((name) => this.untouched?.includes(name) ?? true);
    return { lr: lr * lrFactorOf(this.state.panel), frozen };
  }

  async after({ lr, weights, loss }: EpochFacts & { readonly loss: number }): Promise<boolean> {
    const { list, round, withholdsLoss, validate } = this.setup;
    const count = this.state.epochs;
    const measures = list.measuresOf(withholdsLoss ? {} : { train_loss: loss }, await validate?.(await weights()));
    const result = await list.call('afterEpoch', this.state.panel, { round, count, lr, weights, measures });
    this.#accept('After', count, result);
    this.votesToStop ||= result.actions.some(({ stop }) => stop !== undefined);
    return !result.actions.some(({ stop, end_round: ends }) => stop ?? ends);
  }

  #accept(when: string, epoch: number, { state, actions }: HookResult): void {
    const { round, log } = this.setup;
    this.state = { epochs: epoch, panel: state };
    for (const action of actions) {
      log.info(`${when} epoch ${epoch}, in round ${round}, ${describeAction(action)}.`, {
        event: 'callback',
        round,
        epoch,
        ...action,
      });
    }
  }
}

export function requireTrainable(model: Model, frozen: readonly string[], round: number): void {
  if (frozen.length === 0 || model.withFrozen(frozen).trainable.length > 0) return;
  const message = `Round ${round} has nothing to train, since callbacks hold ${listOf(frozen)} frozen. Leave one layer unfrozen.`;
  throw new EntenteError('job', message);
}
