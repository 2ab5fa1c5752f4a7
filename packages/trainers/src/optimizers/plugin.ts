import type { Plugin } from '#core';
import type { Value } from '#engine';

/** What an optimizer's rule is built from. */
export interface OptimizerContext<Settings> {
  readonly settings: Settings;
  /** The round's learning rate. It is an input, so a schedule changes it without recompiling. */
  readonly lr: Value;
  /** A number that changes from step to step, such as a bias correction. It is computed in float64 and fed. */
  readonly perStep: (compute: (now: { /** From 1. */ readonly step: number; readonly lr: number }) => number) => Value;
}

/** One parameter at one step. */
export interface ParameterStep {
  readonly weight: Value;
  readonly gradient: Value;
  /**
   * Updates a tensor of state that has the parameter's shape, and gives its new value.
   * It is saved as `PARAMETER.name` and starts full of `initial`, or 0.
   */
  readonly state: (name: string, next: (previous: Value) => Value, initial?: number) => Value;
}

/** What `defineOptimizer` makes. */
export interface OptimizerPlugin<Settings extends { readonly lr: number } = { readonly lr: number }> extends Plugin<
  'optimizer',
  Settings
> {
  /** Gives the function that computes a parameter's next value. Entente applies the job's `maximize`. */
  rule(optimizer: OptimizerContext<Settings>): (parameter: ParameterStep) => Value;
}

/** Adds an optimizer that a job can name under `optimizer`. Its settings must have `lr`. */
export function defineOptimizer<Settings extends { readonly lr: number }>(
  plugin: Omit<OptimizerPlugin<Settings>, 'kind'>,
): OptimizerPlugin<Settings> {
  return { kind: 'optimizer', ...plugin };
}
