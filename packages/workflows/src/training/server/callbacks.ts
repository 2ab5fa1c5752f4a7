import { parseSettings, printable, type JsonObject, type Measures, type Tensors } from '#core';
import { describeAction, lrFactorOf, Panel, panelState, parseSchedule, planCallbacks } from '#trainers';
import { reachOf, refuseValidation, requireTrainable } from '#trainers';
import type { CallbackAction, Model, PanelState, Reach, Steering, Verdict } from '#trainers';
import type { TrainedRound } from '../folder/held-round.js';
import type { RoundRecord } from '../folder/history.js';
import type { TrainingContext } from './context.js';
import { asksForValidation, lackOfMeasures } from './results-check.js';

/** The model that a round starts from, with its checkpoint's notes if it has any. */
interface Start {
  readonly round: number;
  readonly weights: Tensors;
  readonly notes?: JsonObject | undefined;
}

export interface SteeredRound {
  /** For the round's line in the history. */
  readonly record: Pick<RoundRecord, 'lr_factor' | 'frozen' | 'callbacks' | 'stop_votes' | 'stop_reason'>;
  /** For its checkpoint's notes. */
  readonly notes: { readonly callbacks?: PanelState };
  /** Logs what the callbacks did at its end. Call it once the round counts. */
  announce(): void;
}

/** The server's callbacks for one model. All their state is in its checkpoints. */
export class RoundCallbacks {
  readonly #panel: Panel;
  readonly #reach: Reach;
  readonly #schedule: ReturnType<typeof parseSchedule>;
  readonly #begun = new WeakMap<Start, Promise<Verdict>>();

  /** Throws if a callback watches a measure that the job gives no way to have. */
  constructor(
    private readonly context: TrainingContext,
    { model, serverValidates }: { model: Model; serverValidates: boolean },
  ) {
    const { job, registry } = context.plan;
    const planned = planCallbacks(job, 'server', registry, model.schema);
    const lack = serverValidates || asksForValidation(context) ? undefined : lackOfMeasures(context);
    if (lack?.certain)
      refuseValidation(planned, job.privacy ? lack.cause : `${lack.cause} Or set measure to train_loss.`);
    this.#reach = reachOf(job, model);
    const { atFirst } = this.#reach.server;
    this.#panel = new Panel(planned, { side: 'server', model: this.#reach.model, job, log: context.log, atFirst });
    this.#schedule = parseSchedule(job, registry);
  }

  /** What the parties are told for the round after `start`. */
  async steering(start: Start): Promise<Steering> {
    const { state } = await this.#begin(start);
    return { lrFactor: lrFactorOf(state), frozen: state.frozen };
  }

  /** Lets the callbacks judge the round after `start`. */
  async judge(start: Start, trained: TrainedRound, validation: Measures | undefined): Promise<SteeredRound> {
    const { job } = this.context.plan;
    const { weights, loss, savedState, diverged = [], stopVotes = 0 } = trained;
    const parties = [...savedState.keys()];
    const measures = this.#panel.measuresOf(
      { ...trained.measures, ...(!job.privacy && { train_loss: loss }) },
      validation,
    );
    const begun = await this.#begin(start);
    const facts = { ...this.#facts(start), weights: () => weights, measures, parties, diverged, stopVotes };
    const { state, actions } = await this.#panel.consult('afterRound', begun.state, facts);
    const stopper = actions.find(({ stop }) => stop !== undefined);
    const voted = stopVotes > 0 && stopVotes === parties.length ? "every party's callbacks voted to stop" : undefined;
    const all = [...begun.actions, ...actions];
    const { isEmpty } = this.#panel;
    return {
      record: {
        lr_factor: isEmpty ? undefined : lrFactorOf(begun.state),
        frozen: begun.state.frozen.length > 0 ? begun.state.frozen : undefined,
        callbacks: all.length > 0 ? all : undefined,
        stop_votes: stopVotes > 0 ? stopVotes : undefined,
        stop_reason: stopper ? printable(`${stopper.stop!} (${stopper.callback})`) : voted,
      },
      notes: isEmpty ? {} : { callbacks: state },
      // The run itself says why it stops.
      announce: () =>
        this.#announce(
          'After',
          facts.round,
          actions.filter((action) => action !== stopper),
        ),
    };
  }

  #begin(start: Start): Promise<Verdict> {
    const begin = async (): Promise<Verdict> => {
      const saved = parseSettings(panelState.optional(), start.notes?.callbacks, "The checkpoint's notes", 'model');
      const facts = this.#facts(start);
      const verdict = await this.#panel.consult('beforeRound', saved ?? this.#panel.first, facts);
      this.#announce('Before', facts.round, verdict.actions);
      requireTrainable(this.#reach.model, verdict.state.frozen, facts.round);
      return verdict;
    };
    if (!this.#begun.has(start)) this.#begun.set(start, begin());
    return this.#begun.get(start)!;
  }

  #facts({ round: last, weights }: Start) {
    const round = last + 1;
    return { round, count: round, lr: this.#schedule(this.context.plan.lr, round), weights: () => weights };
  }

  #announce(when: string, round: number, actions: readonly CallbackAction[]): void {
    for (const action of actions)
      this.context.log.info(`${when} round ${round}, ${describeAction(action)}.`, {
        event: 'callback',
        round,
        ...action,
      });
  }
}
