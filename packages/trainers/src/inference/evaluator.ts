import { EntenteError, isFiniteTensor, NO_EXTRA_DATA } from '#core';
import type { DataSchema, ExtraData, Measures, Registry, Tensors } from '#core';
import type { Dataset } from '../data/dataset.js';
import type { Meter } from './metrics/metric.js';
import { Scorer, type ModelSetup, type ScoredBatch } from './scorer.js';
import { BROKEN_BATCHES, measuresOf, metersOn, metricsFor, ROWS, tallyingMeter, tallyLength } from './tally.js';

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

  /** The exact measures, with `loss` and `rows`. */
  async measure(weights: Tensors, data: Dataset, extra: ExtraData = NO_EXTRA_DATA): Promise<Measures> {
    const schema = this.#schema;
    const meters = metricsFor(schema, this.#registry).map(
      (metric) => metric.exact?.(schema) ?? tallyingMeter(metric, schema, new Float64Array(metric.size(schema))),
    );
    const head = Float64Array.of(0, 0);
    for await (const batch of this.#scorer.score(weights, data, extra)) this.#add(batch, meters, head);
    return measuresOf(meters, head);
  }

  /** Numbers that add up over parties, for `measuresOfTally`. How many does not depend on the rows. */
  async tally(
    weights: Tensors,
    data: Dataset,
    extra: ExtraData = NO_EXTRA_DATA,
    signal?: AbortSignal,
  ): Promise<Float64Array> {
    const tally = new Float64Array(tallyLength(this.#schema, this.#registry));
    const meters = metersOn(tally, this.#schema, this.#registry);
    for await (const batch of this.#scorer.score(weights, data, extra)) {
      signal?.throwIfAborted();
      this.#add(batch, meters, tally);
    }
    return tally;
  }

  #add({ rows: { y: labels }, scores, loss }: ScoredBatch, meters: readonly Meter[], head: Float64Array): void {
    if (!labels || !loss) throw new EntenteError('data', 'The data has no labels to measure against. Add them.');
    head[ROWS]! += labels.shape[0]!;
    if (!isFiniteTensor(scores)) head[BROKEN_BATCHES]!++;
    else for (const meter of meters) meter.add({ schema: this.#schema, labels, scores, loss });
  }
}
