import { z } from 'zod';
import { EntenteError, jsonDigest, listOf, type Logger, type Measures, type Tensors } from '#core';
import type { Model } from '../model/model.js';
import type { EpochFacts, EpochSteering, EpochTerms } from '../training/course.js';
import { describeAction, lrFactorOf, panelState, type Panel, type Verdict } from './panel.js';

/** A party's callbacks between two rounds. */
export const epochsState = z.object({ epochs: z.int(), panel: panelState });

type EpochsState = z.output<typeof epochsState>;

interface Visit {
  readonly panel: Panel;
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
export class EpochCallbacks implements EpochSteering {
  readonly digest: string;
  votesToStop = false;
  /** The layers that have been frozen in every epoch so far. Undefined before the first. */
  untouched: readonly string[] | undefined;

  constructor(
    private readonly visit: Visit,
    public state: EpochsState,
  ) {
    this.digest = jsonDigest(state);
  }

  /** The layers that either side holds frozen now. */
  get frozen(): string[] {
    const held = [...this.visit.byServer, ...this.state.panel.frozen];
    return this.visit.model.layers.flatMap(({ name }) => (held.includes(name) ? name : []));
  }

  async before({ lr, weights }: EpochFacts): Promise<EpochTerms> {
    const { panel, model, round } = this.visit;
    const count = this.state.epochs + 1;
    this.#accept('Before', count, await panel.consult('beforeEpoch', this.state.panel, { round, count, lr, weights }));
    const { frozen } = this;
    requireTrainable(model, frozen, round);
    this.untouched = frozen.filter((name) => this.untouched?.includes(name) ?? true);
    return { lr: lr * lrFactorOf(this.state.panel), frozen };
  }

  async after({ lr, weights, loss }: EpochFacts & { readonly loss: number }): Promise<boolean> {
    const { panel, round, withholdsLoss, validate } = this.visit;
    const count = this.state.epochs;
    const measures = panel.measuresOf(withholdsLoss ? {} : { train_loss: loss }, await validate?.(await weights()));
    const verdict = await panel.consult('afterEpoch', this.state.panel, { round, count, lr, weights, measures });
    this.#accept('After', count, verdict);
    this.votesToStop ||= verdict.actions.some(({ stop }) => stop !== undefined);
    return !verdict.actions.some(({ stop, end_round: ends }) => stop ?? ends);
  }

  #accept(when: string, epoch: number, { state, actions }: Verdict): void {
    const { round, log } = this.visit;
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
