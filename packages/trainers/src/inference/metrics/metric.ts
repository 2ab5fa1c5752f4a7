import { z } from 'zod';
import type { DataSchema, Plugin, Task, Tensor } from '#core';
import type { Diagnostics } from './diagnostics.js';

/** Some labelled rows, and what the model makes of them. The first axis of each tensor is the row. */
export interface ScoredRows {
  readonly schema: DataSchema;
  /** Positions in `schema.classes`, or numbers. */
  readonly labels: Tensor<'int32' | 'float32'>;
  /** Each class's probability (only the positive one's if the net has one output), or the outputs of a regression. */
  readonly scores: Tensor<'float32'>;
  /** `sum / weight` is the mean loss. */
  readonly loss: { readonly sum: number; readonly weight: number };
}

/** Measures by name. One that is undefined or not finite is left out of the results. */
export type MetricValues = Readonly<Record<string, number | undefined>>;

/** Which values of a measure are better. */
export type Direction = 'lower' | 'higher';

/** Takes rows batch by batch, and then gives its measures. */
export interface Meter {
  add(rows: ScoredRows): void;
  values(): MetricValues;
}

/** One or more measures, computed from a tally: numbers that add up over rows, and so over parties. */
export interface MetricPlugin extends Plugin<'metric'> {
  readonly tasks: readonly Task[];
  /** Narrows `tasks`, once the data is known: a metric of pictures needs a label for each pixel. */
  applies?(schema: DataSchema): boolean;
  /**
   * For each measure that models can be ranked by, which values are better. Any other is only reported. A name that ends
   * in `*` stands for all that start so, such as one for each class.
   */
  readonly better?: Readonly<Record<string, Direction>>;
  /** How many numbers the tally has. */
  size(schema: DataSchema): number;
  /** Adds rows to a tally that started as zeros. */
  add(tally: Float64Array, rows: ScoredRows): void;
  values(tally: Float64Array, schema: DataSchema): MetricValues;
  /** If the tally only approximates: the exact way, used where all the rows are in one place. */
  exact?(schema: DataSchema): Meter;
}

/** Adds measures to every validation and to `evaluate`. */
export function defineMetric(plugin: Omit<MetricPlugin, 'kind' | 'settings'>): MetricPlugin {
  return { kind: 'metric', settings: z.strictObject({}), ...plugin };
}

/** Counts the same rows again, by class, between these places of their scores. Undefined if that cannot be done. */
export type Recount = (cuts: readonly number[]) => Promise<Float64Array | undefined>;

/** A meter, with what Entente's own can do besides. Both come after the last rows, and `refine` comes first. */
export interface Gauge extends Meter {
  refine?(recount: Recount): Promise<void>;
  diagnostics?(): Diagnostics;
}

/** One of Entente's own metrics, whose tally also gives a chart. */
export interface ChartedMetric extends MetricPlugin {
  diagnostics(tally: Float64Array, schema: DataSchema): Diagnostics;
}
