import { sizeOf, zeros, type Tensor, type Tensors } from '#core';
import type { Rows } from '#data';
import { ANY_ROWS, Graph, Variables, type Program, type Runtime } from '#engine';
import { batchTensors } from './batch.js';
import type { Model } from './model.js';

/** What a `Predictor` gives for some rows. */
export interface Prediction {
  /** The net's own, `[rows, ...outputShape]`. */
  readonly outputs: Tensor<'float32'>;
  /** Probabilities: `[rows, classes]`, or `[rows, 1]` for a net with one output. For regression, the labels. */
  readonly scores: Tensor<'float32'>;
  /** If the rows have labels. `sum / weight` is the mean loss, and both add up over batches and parties. */
  readonly loss?: { readonly sum: number; readonly weight: number };
}

/** Rows go through the net in groups whose widest layer holds about this many numbers, which bounds memory. */
const VALUES_AT_ONCE = 2 ** 18;

const OUTPUTS = ['outputs', 'scores', 'sums', 'counts'];

/** Runs a model in evaluation mode on any weights and any number of rows. */
export class Predictor {
  readonly #programs = new Map<string, Promise<Program>>();
  readonly #rowsAtOnce: number;

  constructor(
    private readonly model: Model,
    private readonly runtime: Runtime,
  ) {
    const widest = model.layers.reduce(
      (most, { outputShape }) => Math.max(most, sizeOf(outputShape)),
      sizeOf(model.schema.rowShape),
    );
    // Each call reads all the weights, so a large model wants many rows at once.
    this.#rowsAtOnce = Math.ceil(Math.max(VALUES_AT_ONCE, model.parameterCount / 4) / widest);
  }

  async run(weights: Tensors, rows: Rows): Promise<Prediction> {
    const { executable } = await this.#program(rows);
    const variables = new Variables(this.runtime.executor).put(weights);
    try {
      return await this.#predict(
        rows,
        async (feeds) => (await variables.run(executable, { feeds, returns: OUTPUTS })).tensors,
      );
    } finally {
      variables.clear();
    }
  }

  async #predict(rows: Rows, run: (group: Tensors) => Promise<Tensors>): Promise<Prediction> {
    const count = rows.x.shape[0]!;
    const outputs = zeros('float32', [count, ...this.model.outputShape]);
    const scores = zeros('float32', [count, ...this.model.fittedLoss.scoreShape]);
    const loss = { sum: 0, weight: 0 };
    for (let start = 0; start < count; start += this.#rowsAtOnce) {
      const end = Math.min(count, start + this.#rowsAtOnce);
      const part = Array.from(batchTensors(rows), ([name, tensor]) => [name, sliceRows(tensor, start, end)] as const);
      const results = await run(new Map(part));
      const floats = (name: string): Float32Array => results.get(name)!.data as Float32Array;
      outputs.data.set(floats('outputs'), start * sizeOf(outputs.shape.slice(1)));
      scores.data.set(floats('scores'), start * sizeOf(scores.shape.slice(1)));
      if (!rows.y) continue;
      for (const value of floats('sums')) loss.sum += value;
      for (const value of floats('counts')) loss.weight += value;
    }
    return rows.y ? { outputs, scores, loss } : { outputs, scores };
  }

  #program(like: Rows): Promise<Program> {
    const key = [like.x.dtype, like.y?.dtype, like.weights?.dtype].join();
    const program = this.#programs.get(key) ?? this.#compile(like);
    this.#programs.set(key, program);
    return program;
  }

  #compile(like: Rows): Promise<Program> {
    const { model } = this;
    const graph = new Graph();
    const batch = model.batch(graph, ANY_ROWS, like);
    const { output } = model.forward(batch.x, { weights: graph.inputs(model.tensors) });
    const outputs = new Map([
      ['outputs', output],
      ['scores', model.scores(output)],
    ]);
    if (like.y) {
      const { sums, counts } = model.fittedLoss.perRow(output, batch);
      outputs.set('sums', sums).set('counts', sums.operand(counts).expand(sums.shape));
    }
    return this.runtime.compile(outputs);
  }
}

function sliceRows(tensor: Tensor, start: number, end: number): Tensor {
  const width = sizeOf(tensor.shape.slice(1));
  return {
    ...tensor,
    shape: tensor.shape.with(0, end - start),
    data: tensor.data.subarray(start * width, end * width),
  } as Tensor;
}
