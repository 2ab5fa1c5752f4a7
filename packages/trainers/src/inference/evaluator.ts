import { EntenteError, isFiniteTensor, NO_EXTRA_DATA } from '#core';
import type { DataSchema, ExtraData, Measures, Registry, Tensors } from '#core';
import type { Dataset } from '../data/dataset.js';
import type { Gauge, Meter, MetricPlugin, Recount, ScoredRows } from './metrics/metric.js';
import { areCuts, countRows, countsLength } from './metrics/score-bins.js';
import { measuredRows, measuredSchema } from './pixels.js';
import { Scorer, type ModelSetup } from './scorer.js';
import { BROKEN_BATCHES, evaluationOf, gaugesOn, measuresOf, metricsFor, ROWS } from './tally.js';
import { tallyingGauge, tallyLength, type Evaluation } from './tally.js';

/** A model, and the rows to measure it on. */
export interface Trial {
  readonly weights: Tensors;
  readonly data: Dataset;
  /** What a trainer's own `predict` works from. */
  readonly extra?: ExtraData | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** Measures a model on labelled data. A measure that is undefined there, as AUC is with one class, is left out. */
export class Evaluator {
  readonly #schema: DataSchema;
  readonly #registry: Registry;
  readonly #scorer: Scorer;

  constructor(setup: ModelSetup) {
    this.#schema = setup.meta.schema;
    this.#registry = setup.registry;
    this.#scorer = new Scorer(setup);
  }

  /** The measures, with `loss` and `rows`, where all the rows are in one place. */
  async measure(weights: Tensors, data: Dataset, extra?: ExtraData): Promise<Measures> {
    return (await this.evaluate({ weights, data, extra })).measures;
  }

  /** The same measures, and the diagnostics. */
  async evaluate(trial: Trial): Promise<Evaluation> {
    const gauges = metricsFor(this.#schema, this.#registry).map(
      (metric) => this.#exact(metric) ?? tallyingGauge(metric, this.#schema),
    );
    const recount: Recount = (cuts) => this.recount(trial, cuts);
    return evaluationOf(gauges, await this.#feed(trial, gauges), recount);
  }

  /** Numbers that add up over parties, for `evaluationOfTally`, and the measures of these rows alone. */
  async tally(trial: Trial): Promise<{ tally: Float64Array; measures: Measures }> {
    const tally = new Float64Array(tallyLength(this.#schema, this.#registry));
    const tallying = gaugesOn(tally, this.#schema, this.#registry);
    const own = Array.from(tallying, ([metric, gauge]) => this.#exact(metric) ?? gauge);
    tally.set(await this.#feed(trial, [...new Set([...tallying.values(), ...own])]));
    return { tally, measures: measuresOf(own, tally) };
  }

  /** How many rows of each class score between the cuts. These too add up over parties. */
  async recount(trial: Trial, cuts: readonly number[]): Promise<Float64Array> {
    if (this.#schema.task !== 'binary' || !areCuts(cuts)) {
      throw new EntenteError('protocol', 'The server asks to count scores in bins that do not fit this model.');
    }
    const counts = new Float64Array(countsLength(cuts));
    await this.#feed(trial, [{ add: (rows) => countRows(counts, cuts, rows) }]);
    return counts;
  }

  /** An exact meter keeps every score, and a scene can have a billion pixels. */
  #exact(metric: MetricPlugin): Gauge | undefined {
    return this.#schema.perPixel ? undefined : metric.exact?.(this.#schema);
  }

  /** Returns the head of a tally. */
  async #feed(trial: Trial, meters: readonly Pick<Meter, 'add'>[]): Promise<Float64Array> {
    const { weights, data, extra = NO_EXTRA_DATA, signal } = trial;
    const schema = measuredSchema(this.#schema);
    const head = Float64Array.of(0, 0);
    for await (const { rows, scores, loss } of this.#scorer.score(weights, data, extra)) {
      signal?.throwIfAborted();
      if (!rows.y || !loss) throw new EntenteError('data', 'The data has no labels to measure against. Add them.');
      head[ROWS]! += rows.y.shape[0]!;
      if (!isFiniteTensor(scores)) {
        head[BROKEN_BATCHES]!++;
        continue;
      }
      const scored: ScoredRows = { schema, ...measuredRows({ labels: rows.y, scores }, this.#schema), loss };
      for (const meter of meters) meter.add(scored);
    }
    return head;
  }
}
