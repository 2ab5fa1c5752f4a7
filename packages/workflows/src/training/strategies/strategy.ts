import type { ExtraData, Job, Measures, Plugin, Random, Tensor, Tensors } from '#core';
import type { Model, Need } from '#trainers';

/** What one party sent. Only a strategy that declares `single-updates` can see it. */
export interface SingleUpdate {
  readonly party: string;
  readonly rows: number;
  /** Its weight in a mean: its rows, or 1 under `weighted: false`. */
  readonly share: number;
  readonly loss: number;
  readonly measures: Measures;
  /** A flat copy of values `from` to `to` of a weight or an extra tensor. Reading in pieces keeps memory bounded. */
  read(name: string, from?: number, to?: number): Tensor;
}

/** What the parties sent in one round. Every sum is taken in float64 and in the order of the parties' names. */
export interface Updates {
  /** The parties that count, by name. */
  readonly parties: readonly string[];
  /** Their rows, added up. */
  readonly rows: number;
  /** Their shares, added up. */
  readonly share: number;
  /** The mean of a weight over the parties, by their shares. */
  mean(name: string): Promise<Tensor>;
  /** The plain sum of an extra tensor. For a weighted mean, the trainer multiplies it by its share first. */
  sum(name: string): Promise<Tensor<'float64'>>;
  singles(): readonly SingleUpdate[];
}

/** One round, as a strategy gets it. */
export interface StrategyRound {
  /** From 1. */
  readonly round: number;
  /** The model that the round started from. */
  readonly weights: Tensors;
  /** What `aggregate` returned last round. It is saved in every checkpoint; keep nothing anywhere else. */
  readonly state: ExtraData;
  /** From the job's seed and the round. */
  readonly random: Random;
}

/** A round whose updates have arrived. */
export interface MergingRound extends StrategyRound {
  readonly updates: Updates;
  /** The tensors that callbacks froze for this round. They stay as they were, and so should any state for them. */
  readonly frozen?: ReadonlySet<string>;
}

/** What one party gets instead of, or beside, the model. */
export interface Instruction {
  readonly weights?: Tensors;
  /** Reaches the trainer as `received`. */
  readonly extra?: ExtraData;
}

/** What a strategy makes of a round's updates. */
export interface Aggregate {
  /** New values for any of the model's tensors. Those left out become the parties' mean. */
  readonly weights?: Tensors;
  readonly state?: ExtraData;
  /** Added to the round's line in the history. */
  readonly measures?: Measures;
}

/** The server's half of an algorithm. */
export interface Strategy {
  /** Who trains this round. By default it is `sampled`: the job's `fraction` of the roster. */
  choose?(round: StrategyRound & { readonly roster: readonly string[]; readonly sampled: readonly string[] }): string[];
  instruct?(round: StrategyRound & { readonly party: string }): Instruction;
  aggregate(round: MergingRound): Aggregate | Promise<Aggregate>;
}

/** What `defineStrategy` makes. */
export interface StrategyPlugin<Settings = unknown> extends Plugin<'strategy', Settings> {
  readonly needs?: readonly Need[];
  /** The fewest updates that it can merge. `reason` ends the sentence "It needs 5 parties in each round ...". */
  fewestParties?(settings: Settings): { readonly count: number; readonly reason: string };
  /** A setting named `weighted` that is false gives every party the same share. */
  create(setup: { readonly settings: Settings; readonly model: Model; readonly job: Job }): Strategy;
}

/** Adds a strategy that a job can name under `strategy`. */
export function defineStrategy<Settings>(plugin: Omit<StrategyPlugin<Settings>, 'kind'>): StrategyPlugin<Settings> {
  return { kind: 'strategy', ...plugin };
}
