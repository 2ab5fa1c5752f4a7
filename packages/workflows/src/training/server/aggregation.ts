import {
  byCodePoint,
  EntenteError,
  isFiniteTensor,
  layoutFault,
  listOf,
  quote,
  Random,
  specsOf,
  type ExtraData,
  type Tensor,
  type Tensors,
} from '#core';
import type { TaskContent } from '#protocol';
import { measuresFault, QuorumError, type Answer, type Contributor, type Rules, type TaskQuestion } from '#server';
import {
  CALLBACK_VOTES,
  freezeScopeOf,
  liesIn,
  tensorsOf,
  type Adjustments,
  type FreezeScope,
  type Model,
} from '#trainers';
import type { TrainedRound } from '../folder/held-round.js';
import { NO_STATES, roundsToKeep } from '../folder/progress.js';
import { openStrategy } from '../strategies/open.js';
import type { Aggregate, Instruction, SingleUpdate, Strategy, StrategyRound } from '../strategies/strategy.js';
import { TRAIN, type TrainInput, type TrainOutput } from '../tasks.js';
import { ownMeasuresOf, type TrainingContext } from './context.js';
import { keepingFrozen, readingFrozen } from './frozen-updates.js';
import { modelContent } from './model-content.js';
import { sampleParties } from './sampling.js';
import { MOST_ROWS, RoundUpdates, type RoundResult } from './updates/round-updates.js';
import { SummedUpdates, updateSegments } from './updates/summed-updates.js';
import { UpdateLayout, type Extras, type UpdateReader } from './updates/update-layout.js';

/** The model and the strategy's state between two rounds. */
export interface GlobalState {
  readonly weights: Tensors;
  readonly extra: ExtraData;
}

type TrainQuestion = TaskQuestion<TrainInput, TrainOutput>;
type Conclude = (
  updates: RoundResult,
  contributors: ReadonlyMap<string, Contributor<TrainOutput>>,
) => Promise<TrainedRound>;

/** What comes back in a round: all but the tensors that the server's callbacks hold `frozen`. */
interface Return {
  readonly layout: UpdateLayout;
  readonly frozen: ReadonlySet<string>;
}

/** The training half of a round: sends the model out, and has the strategy merge what comes back. */
export class Aggregation {
  readonly #strategy: Strategy;
  readonly #extras: Extras;
  readonly #scope: FreezeScope;
  /** As the freeze scope has it. */
  readonly model: Model;

  constructor(
    private readonly context: TrainingContext,
    { model, extras }: { model: Model; extras: Extras },
  ) {
    this.#scope = freezeScopeOf(context.plan.job, model);
    this.model = this.#scope.model;
    this.#strategy = openStrategy(context.plan, this.model, extras.summed);
    this.#extras = extras;
  }

  async run(number: number, { weights, extra }: GlobalState, steering: Adjustments): Promise<TrainedRound> {
    const { plan, folder } = this.context;
    const random = new Random(plan.job.seed, 'strategy', number);
    const round = (...use: string[]): StrategyRound => ({
      round: number,
      weights,
      state: extra,
      random: random.derive(...use),
    });
    const states = new Map(folder.progress?.states);
    const counted = new Map(folder.progress?.counted);
    const layout = new UpdateLayout(this.model.withFrozen(steering.frozen), this.#extras, plan.job.compression);
    const back = { layout, frozen: tensorsOf(this.model, steering.frozen) };
    const diverged = new Set<string>();
    const instructions = new Map<string, Instruction>();
    const weightsOf = (party: string): Tensors => instructions.get(party)?.weights ?? weights;
    const each = (party: string): TaskContent<TrainInput> => {
      const instruction = instructions.get(party) ?? this.#instruct({ ...round('instruct', party), party });
      instructions.set(party, instruction);
      const held = states.get(party) ?? NO_STATES;
      const input = {
        round: number,
        stateRound: held.last,
        keepRounds: roundsToKeep(held),
        countedRounds: counted.get(party),
        steering,
        received: instruction.extra?.values,
      };
      return { ...modelContent(this.model, weightsOf(party)), input, extra: instruction.extra?.tensors };
    };
    const conclude: Conclude = async (sent, contributors) => {
      const { stopVotes, untrained } = await this.#tally(sent);
      const frozen = new Set([...back.frozen, ...tensorsOf(this.model, untrained)]);
      const updates = keepingFrozen(sent, frozen, weights);
      const aggregate = await this.#strategy.aggregate({ ...round('aggregate'), updates, frozen });
      return {
        weights: await this.#merge(aggregate, updates, { old: weights, frozen }),
        extra: aggregate.state ?? extra,
        loss:
          plan.job.privacy || [...contributors.values()].some(({ output }) => output.withoutLoss) ? NaN : updates.loss,
        measures: { ...updates.measures, ...aggregate.measures },
        savedState: new Map([...contributors].map(([party, { output }]) => [party, output.savedState])),
        own: ownMeasuresOf(contributors),
        diverged: [...diverged].filter((party) => !contributors.has(party)).sort(byCodePoint),
        stopVotes,
      };
    };
    const onDeclined = (party: string, code: string): void => {
      if (code === 'diverged') diverged.add(party);
    };
    const question = { ...this.#choose(round('choose')), label: `Round ${number}`, each, onDeclined };
    const collecting = plan.job.secure_aggregation
      ? this.#collectSum(question, { layout, base: weights }, conclude)
      : this.#collectEach(question, { ...back, weightsOf }, conclude);
    return collecting.catch((error: unknown) => this.#leaveOutIfSpent(number, { weights, extra }, error));
  }

  /** A party declines as `stopped` once rounds that it had to train twice have used up the job's epsilon. */
  #leaveOutIfSpent(round: number, state: GlobalState, error: unknown): TrainedRound {
    const { plan, log } = this.context;
    const rejections = plan.job.privacy && error instanceof QuorumError ? error.rejections : [];
    const parties = rejections.filter(({ code }) => code === 'stopped').map(({ party }) => party);
    if (parties.length === 0) throw error;
    const leftOut = `rounds that were trained twice have used up the job's privacy.epsilon at ${listOf(parties)}`;
    log.warn(`Round ${round} is left out, and the model stays as it is: ${leftOut}.`, { event: 'left_out', round });
    return { ...state, loss: NaN, measures: {}, savedState: new Map(), own: new Map(), leftOut };
  }

  async #collectSum(
    question: TrainQuestion,
    { layout, base }: { layout: UpdateLayout; base: Tensors },
    conclude: Conclude,
  ): Promise<TrainedRound> {
    const sum = await this.context.sum(TRAIN, { ...question, segments: (names) => updateSegments(layout, names) });
    if (!sum) throw this.#pluginFault('must choose at least two parties under secure aggregation');
    const updates = new SummedUpdates(sum, layout, { base, weighted: this.context.plan.weighted });
    return { ...(await conclude(updates, sum.contributors)), retaken: sum.retaken || undefined };
  }

  #collectEach(
    question: TrainQuestion,
    back: Return & { readonly weightsOf: (party: string) => Tensors },
    conclude: Conclude,
  ): Promise<TrainedRound> {
    const { plan, ask } = this.context;
    const { layout, frozen, weightsOf } = back;
    const reader = (party: string, { upload }: Answer): UpdateReader =>
      readingFrozen(layout.reader(upload, weightsOf(party)), frozen, weightsOf(party));
    const check = (party: string, answer: Answer<TrainOutput>): string | undefined =>
      this.#faultOf(answer, layout, reader(party, answer));
    return ask(TRAIN, { ...question, expects: layout.specs, check }, (answers) => {
      const singles = [...answers].map(([party, answer]) => this.#single(party, answer, reader(party, answer)));
      const updates = new RoundUpdates(singles, layout, plan.strategy.needs?.includes('single-updates') ?? false);
      return conclude(updates, answers);
    });
  }

  /** What the parties' own callbacks did: how many voted to stop, and the layers that none of them trained. */
  async #tally(updates: RoundResult): Promise<{ stopVotes: number; untrained: string[] }> {
    const { tallied, trainer } = this.#scope;
    if (!tallied) return { stopVotes: 0, untrained: [] };
    const [stopVotes = 0, ...trainers] = (await updates.sum(CALLBACK_VOTES)).data;
    const lone = trainer.layers.filter((_, i) => trainers[i] === 1);
    if (this.context.plan.job.secure_aggregation && this.model.shared.some(({ name }) => liesIn(name, lone)))
      this.context.log.warn(`Only one party trained layer ${listOf(lone)}, so the sum does not hide its change there.`);
    return { stopVotes, untrained: trainer.layers.filter((_, i) => trainers[i] === 0) };
  }

  #choose(round: StrategyRound): Rules {
    const { plan, roster } = this.context;
    const { sampled, others } = sampleParties(plan.job, round.round);
    const chosen = this.#strategy.choose?.({ ...round, roster: roster.parties, sampled });
    if (!chosen) return roster.chosen(sampled, others);
    const onRoster = new Set(roster.parties);
    if (chosen.length === 0 || !chosen.every((party) => onRoster.delete(party))) {
      throw this.#pluginFault('must choose at least one party, each once and from the roster');
    }
    return roster.chosen(chosen, []);
  }

  #instruct(round: StrategyRound & { party: string }): Instruction {
    const instruction = this.#strategy.instruct?.(round) ?? {};
    if (instruction.weights && this.context.plan.job.secure_aggregation) {
      throw this.#pluginFault("gives a party its own weights, so it must list 'single-updates' in its needs");
    }
    const fault = instruction.weights && layoutFault(specsOf(instruction.weights), this.model.tensors);
    if (fault) throw this.#pluginFault(`gives ${round.party} another model: ${fault}`);
    return instruction;
  }

  #faultOf(answer: Answer<TrainOutput>, layout: UpdateLayout, read: UpdateReader): string | undefined {
    const fault = trainingFault(answer.output);
    if (fault !== undefined) return fault;
    const tally = this.#scope.tallied ? (read(CALLBACK_VOTES).data as Float64Array) : [];
    if (!tally.every((count) => count === 0 || count === 1)) return 'it casts another number of votes than 0 or 1';
    const notFinite = layout.findNotFinite(read);
    return notFinite ? `its tensor ${quote(notFinite)} holds NaN or an infinity` : undefined;
  }

  #single(party: string, answer: Answer<TrainOutput>, read: UpdateReader): SingleUpdate {
    const { rows, loss, measures } = answer.output.report!;
    const { weighted, job } = this.context.plan;
    return { party, rows, share: weighted ? rows : 1, loss: job.privacy ? NaN : loss, measures, read };
  }

  async #merge(
    { weights: given = new Map() }: Aggregate,
    updates: RoundResult,
    { old, frozen }: { old: Tensors; frozen: ReadonlySet<string> },
  ): Promise<Tensors> {
    const merged = new Map<string, Tensor>(old);
    for (const { name } of this.model.shared)
      if (!given.has(name) && !frozen.has(name)) merged.set(name, await updates.mean(name));
    for (const [name, tensor] of given) {
      if (frozen.has(name)) continue;
      if (!isFiniteTensor(tensor)) {
        const message = `The strategy made NaN or an infinity in ${quote(name)}. The last checkpoint is sound; start from it with gentler settings and a new --out.`;
        throw new EntenteError('diverged', message);
      }
      merged.set(name, tensor);
    }
    const fault = layoutFault(specsOf(merged), this.model.tensors);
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

/** What is wrong with a party's account of its training, as the end of a sentence about it. */
export function trainingFault({ report }: TrainOutput): string | undefined {
  if (!report) return 'it does not give its rows and loss';
  return report.rows < 1 || report.rows > MOST_ROWS ? `it claims ${report.rows} rows` : measuresFault(report.measures);
}
