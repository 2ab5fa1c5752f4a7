import type { Tensors } from '#core';
import { Executor, Variables, type Executable } from '#engine';
import { Optimizer } from '../optimizers/optimizer.js';

/** What one call into the runtime needs beside the state. */
interface StepCall {
  readonly lr: number;
  /** For a compiled loop: how many steps it takes. */
  readonly steps?: number;
  readonly feeds: Tensors;
  readonly returns?: readonly string[];
}

/** A round's weights and optimizer state, which stay with the executor from step to step. Close it after the round. */
export class TrainingState {
  /** For graphs that only read the weights. */
  readonly variables: Variables;
  readonly #weights: Tensors;
  readonly #stateNames: readonly string[];
  /** What each graph that has run assigns to. No other weight needs fetching. */
  readonly #outputs = new Map<Executable, ReadonlySet<string>>();
  /** The optimizer's counts of steps stay on this side, where its coefficients are computed. */
  #counters: Tensors;

  /** `constants` are inputs that are the same in every step. */
  constructor(
    executor: Executor,
    private readonly optimizer: Optimizer,
    { weights, optimizerState, constants }: Record<'weights' | 'optimizerState' | 'constants', Tensors>,
  ) {
    const state = [...optimizerState];
    this.#weights = weights;
    this.#stateNames = [...optimizerState.keys()];
    this.#counters = new Map(state.filter(([, { dtype }]) => dtype === 'int64'));
    const moments = state.filter(([name]) => !this.#counters.has(name));
    this.variables = new Variables(executor).put(new Map([...weights, ...moments, ...constants]));
  }

  /** Runs a graph whose outputs are the next weights and state, under their own names, and those that it `returns`. */
  async step(executable: Executable, { feeds, returns, ...rate }: StepCall): Promise<Tensors> {
    const all = new Map([...this.optimizer.inputs(this.#counters, rate), ...feeds]);
    const { tensors } = await this.variables.run(executable, { feeds: all, returns });
    const outputs = this.#outputs.get(executable) ?? new Set(executable.outputs.map(({ name }) => name));
    this.#outputs.set(executable, outputs);
    this.#counters = this.optimizer.counted(this.#counters, outputs, rate.steps);
    return tensors;
  }

  async weights(): Promise<Tensors> {
    const assigned = [...this.#outputs.values()];
    const names = [...this.#weights.keys()].filter((name) => assigned.some((outputs) => outputs.has(name)));
    const changed = await this.variables.fetch(names);
    return new Map([...this.#weights, ...changed]);
  }

  async optimizerState(): Promise<Tensors> {
    const counters = this.#counters;
    const moments = await this.variables.fetch(this.#stateNames.filter((name) => !counters.has(name)));
    return new Map(this.#stateNames.map((name) => [name, counters.get(name) ?? moments.get(name)!]));
  }

  close(): void {
    this.variables.clear();
  }
}
