import { floatsOf, type Tensor, type Tensors } from '#core';
import type { Rows } from '#data';
import { ancestry, gradients, Graph, invalidJob, type Program, type Runtime, type Values } from '#engine';
import type { PartLoss } from '../losses/parts.js';
import { batchTensors } from '../model/batch.js';
import type { Model } from '../model/model.js';

const OUTPUT = 'net/output';

/** The loss of the last stage's output. It stays at the party, with the labels. */
export class LossHead {
  readonly #programs = new Map<number, Promise<Program>>();

  /** `like` shows whether the data has sample weights. Throws if the loss does not add up over micro-batches. */
  constructor(
    private readonly model: Model,
    private readonly runtime: Runtime,
    private readonly like: Rows,
  ) {
    this.#build(2);
  }

  /** Compiles for these numbers of rows now, so that later calls end in the order in which they are made. */
  async prepare(sizes: readonly number[]): Promise<void> {
    for (const rows of sizes) {
      if (!this.#programs.has(rows)) this.#programs.set(rows, this.runtime.compile(this.#build(rows)));
      await this.#programs.get(rows);
    }
  }

  /** The gradient is that of the sum, since the whole batch's normaliser is not yet known. */
  async run(output: Tensor, rows: Rows): Promise<PartLoss & { readonly gradient: Tensor }> {
    const program = await this.#programs.get(output.shape[0]!)!;
    const results: Tensors = await program.run(new Map([...batchTensors(rows), [OUTPUT, output]]));
    const [sum, normaliser] = [floatsOf(results, 'sum')[0]!, floatsOf(results, 'normaliser')[0]!];
    return { sum, normaliser, gradient: results.get(OUTPUT)! };
  }

  #build(rows: number): Values {
    const graph = new Graph();
    const output = graph.input(OUTPUT, [rows, ...this.model.outputShape]);
    const { sum, normaliser } = this.model.loss(output, this.model.batch(graph, rows, this.like));
    const targets = new Map([[OUTPUT, output]]);
    // A gradient is the same for every upstream one only if it is zero.
    const upstream = graph.input('upstream', []);
    if (ancestry([gradients(normaliser, targets, upstream).get(OUTPUT)!.node]).includes(upstream.node)) {
      throw invalidJob(
        "loss: the weights of its terms depend on the net's output, so micro-batches do not add up to their batch. Detach them, or use the trainer fedavg.",
      );
    }
    return new Map([['sum', sum], ['normaliser', normaliser], ...gradients(sum, targets)]);
  }
}
