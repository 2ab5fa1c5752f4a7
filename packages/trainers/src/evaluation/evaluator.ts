import {
  EntenteError,
  isFiniteTensor,
  NO_EXTRA_DATA,
  type DataSchema,
  type ExtraData,
  type Measures,
  type Registry,
  type Tensors,
} from '#core';
import { positionsFrom, type Dataset } from '#data';
import type { ChartMeter, MetricPlugin, ScoredRows } from '../metrics/metric.js';
import { ranking } from '../metrics/ranking.js';
import { binsOf } from '../metrics/score-bins.js';
import { Scorer, type ModelSetup } from '../prediction/scorer.js';
import { partyTally, type Feed } from './party-tally.js';
import { measuredRows, measuredSchema } from './pixels.js';
import { BROKEN, evaluationOf, metricsFor, ROWS, tallyingMeter, type Evaluation } from './tally.js';
import { standingThreshold, type Thresholding } from './threshold.js';

/** A model, and the rows to measure it on. */
export interface EvaluationRequest {
  readonly weights: Tensors;
  readonly data: Dataset;
  /** For each row a number that is equal within one person's. By default each row is a person. */
  readonly people?: Uint32Array | undefined;
  /** What a trainer's own `predict` works from. */
  readonly extra?: ExtraData | undefined;
  /** For a binary task; one half by default. A tally does not depend on it. */
  readonly thresholding?: Thresholding;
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
  async evaluate(request: EvaluationRequest): Promise<Evaluation> {
    const { thresholding } = request;
    const feed: Feed = (take) => this.#feed(request, take);
    if (typeof thresholding !== 'object') return this.#evaluateAt(thresholding, feed);
    const counts = new Float64Array(ranking.size(this.#schema));
    // Pixels are too many to keep, and are scored again if the guess was wrong.
    const kept: Parameters<Parameters<Feed>[0]>[] | undefined = this.#schema.perPixel ? undefined : [];
    let head: Float64Array;
    const guessed = await this.#evaluateAt(thresholding.guess, async (take) => {
      return (head = await feed((rows, people) => {
        ranking.add(counts, rows);
        kept?.push([copyOf(rows), people]);
        take(rows, people);
      }));
    });
    const threshold = thresholding.choose(binsOf(counts));
    if (threshold === thresholding.guess) return guessed;
    return this.#evaluateAt(threshold, (take) => {
      for (const batch of kept ?? []) take(...batch);
      return kept ? Promise.resolve(head) : feed(take);
    });
  }

  async #evaluateAt(threshold: number | undefined, feed: Feed): Promise<Evaluation> {
    const meters = this.#meters();
    const head = await feed((rows) => meters.forEach((meter) => meter.add({ ...rows, threshold })));
    return { ...evaluationOf(meters, head), threshold };
  }

  /**
   * A tally that adds up over parties, for `evaluationOfTally`, or none if there are fewer than `smallest` people.
   * The exact `measures` must stay here: beside the tally, they would tell a group's rows apart.
   */
  async tally(
    request: EvaluationRequest,
    smallest: number,
  ): Promise<{ tally: Float64Array | undefined; measures: Measures }> {
    const [meters, threshold] = [this.#meters(), standingThreshold(request.thresholding)];
    let head: Float64Array | undefined;
    const feed: Feed = async (take) => {
      if (head) return this.#feed(request, take);
      return (head = await this.#feed(request, (rows, people) => {
        for (const meter of meters) meter.add({ ...rows, threshold });
        take(rows, people);
      }));
    };
    const tally = await partyTally(feed, { schema: this.#schema, registry: this.#registry, smallest });
    return { tally, measures: evaluationOf(meters, head!).measures };
  }

  #meters(): ChartMeter[] {
    const schema = this.#schema;
    // A plugin's exact meter may keep every score, and a scene can have a billion pixels.
    const exact = (metric: MetricPlugin): ChartMeter | undefined =>
      schema.perPixel && metric !== ranking ? undefined : metric.exact?.(schema);
    return metricsFor(schema, this.#registry).map((metric) => exact(metric) ?? tallyingMeter(metric, schema));
  }

  /** Returns the head of a tally. */
  async #feed(request: EvaluationRequest, take: Parameters<Feed>[0]): Promise<Float64Array> {
    const { weights, data, extra = NO_EXTRA_DATA, signal } = request;
    const schema = measuredSchema(this.#schema);
    const head = Float64Array.of(0, 0);
    for await (const { start, rows, scores, loss } of this.#scorer.score(weights, data, extra)) {
      signal?.throwIfAborted();
      if (!rows.y || !loss) throw new EntenteError('data', 'The data has no labels to measure against. Add them.');
      const end = start + rows.y.shape[0]!;
      head[ROWS] = end;
      if (!isFiniteTensor(scores)) {
        head[BROKEN] = 1;
        continue;
      }
      const own = positionsFrom(start, end).map((row) => (request.people ? request.people[row]! : row));
      const { people, ...scored } = measuredRows({ labels: rows.y, scores, people: own }, this.#schema);
      take({ schema, ...scored, loss }, people);
    }
    return head;
  }
}

/** A data set or a trainer may fill the same arrays again for its next batch. */
function copyOf({ labels, scores, ...rest }: ScoredRows): ScoredRows {
  const copy = <T extends ScoredRows['labels']>(tensor: T): T => ({ ...tensor, data: tensor.data.slice() });
  return { ...rest, labels: copy(labels), scores: copy(scores) };
}
