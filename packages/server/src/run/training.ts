import {
  EntenteError,
  isFiniteTensor,
  layoutFault,
  quote,
  Random,
  specsOf,
  type ExtraData,
  type ModelMeta,
  type Tensor,
  type Tensors,
  type wire,
} from '#core';
import type { Model } from '#trainers';
import type { Answer, Question } from '../coordination/dispatcher.js';
import { measuresFault } from '../coordination/faults.js';
import type { Assignment } from '../coordination/session.js';
import type { TrainedRound } from '../folder/held-round.js';
import { NO_STATES, roundsToKeep } from '../folder/progress.js';
import { sumSecurely, type Contributor, type SumRequest } from '../secure/secure-sum.js';
import { openStrategy } from '../strategies/open.js';
import type { Aggregate, Instruction, SingleUpdate, Strategy, StrategyRound } from '../strategies/strategy.js';
import { MOST_ROWS, RoundUpdates, type RoundResult } from '../updates/round-updates.js';
import { SummedUpdates, updateSegments } from '../updates/summed-updates.js';
import { UpdateLayout, type Extras } from '../updates/update-layout.js';
import type { Rules } from './attendance.js';
import type { RunContext } from './context.js';
import { ownMeasuresOf } from './summing.js';

/** The model and the strategy's state between two rounds. */
export interface GlobalState {
  readonly weights: Tensors;
  readonly extra: ExtraData;
}

type Conclude = (updates: RoundResult, contributors: ReadonlyMap<string, Contributor>) => Promise<TrainedRound>;

/** The training half of a round: sends the model out, and has the strategy merge what comes back. */
export class Training {
  readonly #strategy: Strategy;
  readonly #layout: UpdateLayout;
  readonly #meta: ModelMeta;
  readonly #model: Model;

  constructor(
    private readonly context: RunContext,
    { meta, model, extras }: { meta: ModelMeta; model: Model; extras: Extras },
  ) {
    this.#strategy = openStrategy(context.plan, model, extras.summed);
    this.#layout = new UpdateLayout(model, extras, context.plan.job.compression);
    this.#meta = meta;
    this.#model = model;
  }

  async run(number: number, { weights, extra }: GlobalState): Promise<TrainedRound> {
    const { plan, folder } = this.context;
    const random = new Random(plan.job.seed, 'strategy', number);
    const round = (...use: string[]): StrategyRound => ({
      round: number,
      weights,
      state: extra,
      random: random.derive(...use),
    });
    const states = new Map(folder.progress?.states);
    const instructions = new Map<string, Instruction>();
    const weightsOf = (party: string): Tensors => instructions.get(party)?.weights ?? weights;
    const assign = (party: string): Assignment => {
      const instruction = instructions.get(party) ?? this.#instruct({ ...round('instruct', party), party });
      instructions.set(party, instruction);
      const held = states.get(party) ?? NO_STATES;
      const value = { round: number, stateRound: held.last, keepRounds: roundsToKeep(held) };
      return {
        meta: this.#meta,
        weights: weightsOf(party),
        extra: instruction.extra,
        stage: { $case: 'train', value },
      };
    };
    const conclude: Conclude = async (updates, contributors) => {
      const aggregate = await this.#strategy.aggregate({ ...round('aggregate'), updates });
      return {
        weights: await this.#merge(aggregate, updates, weights),
        extra: aggregate.state ?? extra,
        loss: plan.job.privacy ? NaN : updates.loss,
        measures: { ...updates.measures, ...aggregate.measures },
        savedState: new Map([...contributors].map(([party, { savedState }]) => [party, savedState])),
        own: ownMeasuresOf(contributors),
      };
    };
    const question = { ...this.#choose(round('choose')), label: `Round ${number}`, assign };
    return plan.job.secure_aggregation
      ? this.#collectSum(question, weights, conclude)
      : this.#collectEach(question, weightsOf, conclude);
  }

  async #collectSum(question: SumRequest['question'], base: Tensors, conclude: Conclude): Promise<TrainedRound> {
    const sum = await sumSecurely(this.context, { question, segments: (names) => updateSegments(this.#layout, names) });
    if (!sum) throw this.#pluginFault('must choose at least two parties under secure aggregation');
    return conclude(
      new SummedUpdates(sum, this.#layout, { base, weighted: this.context.plan.weighted }),
      sum.contributors,
    );
  }

  #collectEach(question: Question, weightsOf: (party: string) => Tensors, conclude: Conclude): Promise<TrainedRound> {
    const { plan, dispatcher } = this.context;
    const check = (party: string, answer: Answer): string | undefined => this.#faultOf(answer, weightsOf(party));
    return dispatcher.ask({ ...question, expects: this.#layout.specs, check }, (answers) => {
      const singles = [...answers].map(([party, answer]) => this.#single(party, answer, weightsOf(party)));
      const updates = new RoundUpdates(singles, this.#layout, plan.strategy.needs?.includes('single-updates') ?? false);
      return conclude(
        updates,
        new Map([...answers].map(([party, answer]) => [party, { ...answer, ...trained(answer) }])),
      );
    });
  }

  #choose(round: StrategyRound): Rules {
    const { attendance } = this.context;
    const { roster } = attendance;
    const { sampled, others } = attendance.sample(round.round);
    const chosen = this.#strategy.choose?.({ ...round, roster, sampled });
    if (!chosen) return attendance.training(sampled, others);
    const onRoster = new Set(roster);
    if (chosen.length === 0 || !chosen.every((party) => onRoster.delete(party))) {
      throw this.#pluginFault('must choose at least one party, each once and from the roster');
    }
    return attendance.training(chosen, []);
  }

  #instruct(round: StrategyRound & { party: string }): Instruction {
    const instruction = this.#strategy.instruct?.(round) ?? {};
    if (instruction.weights && this.context.plan.job.secure_aggregation) {
      throw this.#pluginFault("gives a party its own weights, so it must list 'single-updates' in its needs");
    }
    const fault = instruction.weights && layoutFault(specsOf(instruction.weights), this.#model.tensors);
    if (fault) throw this.#pluginFault(`gives ${round.party} another model: ${fault}`);
    return instruction;
  }

  #faultOf({ details, upload }: Answer, base: Tensors): string | undefined {
    if (details?.$case !== 'trained') return 'it does not give its rows and loss';
    const { rows, loss, measures } = details.value;
    if (rows < 1 || rows > MOST_ROWS) return `it claims ${rows} rows`;
    if (!Number.isFinite(loss)) return `its loss is ${loss}`;
    const notFinite = this.#layout.findNotFinite(this.#layout.reader(upload, base));
    return notFinite ? `its tensor ${quote(notFinite)} holds NaN or an infinity` : measuresFault(measures);
  }

  #single(party: string, answer: Answer, base: Tensors): SingleUpdate {
    const { rows, loss, measures } = trained(answer);
    const { weighted, job } = this.context.plan;
    const read = this.#layout.reader(answer.upload, base);
    return { party, rows, share: weighted ? rows : 1, loss: job.privacy ? NaN : loss, measures, read };
  }

  async #merge({ weights: given = new Map() }: Aggregate, updates: RoundResult, old: Tensors): Promise<Tensors> {
    const merged = new Map<string, Tensor>(old);
    for (const { name } of this.#layout.weights) if (!given.has(name)) merged.set(name, await updates.mean(name));
    for (const [name, tensor] of given) {
      if (!isFiniteTensor(tensor)) {
        const message = `The strategy made NaN or an infinity in ${quote(name)}. The last checkpoint is sound; start from it with gentler settings.`;
        throw new EntenteError('diverged', message);
      }
      merged.set(name, tensor);
    }
    const fault = layoutFault(specsOf(merged), this.#model.tensors);
    if (fault) throw this.#pluginFault(`returns another model: ${fault}`);
    return merged;
  }

  #pluginFault(fault: string): EntenteError {
    return new EntenteError(
      'plugin',
      `The strategy ${quote(this.context.plan.strategy.name)} ${fault}. Mend the plugin.`,
    );
  }
}

/** For an answer that has passed its check. */
function trained({ details }: Answer): wire.Trained {
  return details!.value as wire.Trained;
}
