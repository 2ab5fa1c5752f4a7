import type { Tensors } from '#core';
import type { Interval } from '#engine';

/** What a stage can be told. It does one thing at a time, in the order given. */
export type StageCommand =
  /** Takes up the layers from `from` up to `to`, afresh. With their tensors, then their optimizer state. */
  | { readonly $case: 'begin'; readonly value: { readonly from: number; readonly to: number } }
  /** Holds exactly these layers frozen from now on. */
  | { readonly $case: 'freeze'; readonly value: { readonly layers: string[] } }
  /** With a micro-batch's input and seeds. Gives its output. */
  | { readonly $case: 'forward'; readonly value: { readonly rows: number } }
  /** For the oldest forward pass that has had none, with its output's gradient. Gives its input's, if that is needed. */
  | { readonly $case: 'backward'; readonly value: object }
  /** Gives the sum of the squares of the batch's gradients, which are the micro-batches' sums over `divisor`. */
  | { readonly $case: 'norm'; readonly value: { readonly divisor: number } }
  /** Steps the optimizer on those gradients times `scale`. */
  | { readonly $case: 'step'; readonly value: Readonly<Record<'divisor' | 'scale' | 'lr', number>> }
  /** Gives the layers' tensors. With `last` it gives the optimizer state too, and lets go of all. */
  | { readonly $case: 'collect'; readonly value: { readonly last: boolean } };

/** The names of the tensors that commands and their answers carry. */
export const STAGE_TENSORS = {
  input: 'stage/input',
  seeds: 'stage/seeds',
  output: 'stage/output',
  outputGradient: 'stage/output gradient',
  inputGradient: 'stage/input gradient',
  squares: 'stage/squares',
} as const;

/** What a command gave, and when the stage worked on it. */
export interface StageResult extends Interval {
  readonly tensors: Tensors;
}

/** A stage, here or on another machine. */
export interface StageConnection {
  /** Need not be awaited before the next. The answer's times are by this machine's clock. */
  ask(command: StageCommand, tensors?: Tensors): Promise<StageResult>;
  /** Frees the stage. What is still unanswered fails. */
  close(): Promise<void>;
}

/** How a stage steps its optimizer. */
export interface StageOptions {
  /** The parameters that count their own steps. */
  readonly clocks: readonly string[];
  /** The trainer's `clip_grad_value`. */
  readonly bound: number | undefined;
}

/** The machines that a party has named for its net's later stages. */
export interface StageWorkers {
  /** Says that they will be used, and gives their addresses in the order of their stages. There may be none. */
  acquire(): readonly string[];
  /** Makes one attempt to have a worker, counted from 0, set up a stage for the job's net. */
  open(worker: number, terms: StageOptions, signal: AbortSignal): Promise<StageConnection>;
  /** The cuts that were saved for this run. If there are none, `choose` gives them, and they are saved. */
  resolveCuts(choose: () => Promise<readonly number[]>): Promise<readonly number[]>;
  /** Makes attempts at a round until one ends without the loss of a worker. Each reports to the `progress` it is given. */
  retrying<T>(round: RetriedRound, attempt: (progress: RetriedRound['progress']) => Promise<T>): Promise<T>;
}

export interface RetriedRound {
  readonly round: number;
  readonly signal: AbortSignal;
  readonly progress: (done: number, total: number) => void;
}

/** How many micro-batches may be between their first forward pass and their last backward pass. */
export function mostInFlight(stages: number): number {
  // One for each stage keeps all busy only if the links take no time.
  return 2 * stages;
}
