import { floatsOf, floatTensor, sizeOf, zeros, type SecretStream, type Tensor, type Tensors } from '#core';
import type { Dataset } from '../../data/dataset.js';
import { BATCH_INPUTS, batchTensors } from '../net/batch.js';
import type { Model } from '../net/model.js';
import { Sweeper } from '../runtime/garbage.js';
import type { Program } from '../runtime/program.js';
import type { Runtime } from '../runtime/runtime.js';
import { LOSSES_OUTPUT, NORMS_OUTPUT, PRESENT_INPUT, sumName, type Clipping } from './clipping.js';

/** A chunk's activations are about this many numbers, which stay in the processor's cache. */
const CHUNK_VALUES = 2 ** 18;
const CHUNK_ROWS = { fewest: 16, most: 256 };
/** A call into the runtime blocks the thread and holds its rows in memory, so it is kept within these. */
const CALL_MILLISECONDS = 120;
const CALL_VALUES = 2 ** 20;

export interface SummerSetup {
  readonly model: Model;
  readonly data: Dataset;
  readonly runtime: Runtime;
  readonly clipping: Clipping;
  /** How many rows a batch has on average. */
  readonly batchSize: number;
  /** The largest norm of one row's gradient. */
  readonly bound: number;
}

interface SumRequest {
  readonly weights: Tensors;
  /** For dropout. Seeds that the server knew would tie each row's gradient to its place among the others. */
  readonly seeds: SecretStream;
  readonly signal: AbortSignal;
}

export interface ClippedSum {
  /** Under `sumName`. They are the caller's to change. */
  readonly sums: Tensors;
  /** Of each row that counted. */
  readonly losses: Float32Array;
}

/** Sums clipped gradients over batches of any size, in chunks of one size. */
export class Summer {
  readonly #sweeper = new Sweeper();
  #chunksPerCall = 1;

  private constructor(
    private readonly setup: SummerSetup,
    private readonly program: Program,
    private readonly chunk: number,
  ) {}

  static async compile(setup: SummerSetup): Promise<Summer> {
    const { data, runtime, clipping, bound } = setup;
    const rows = chunkRows(setup);
    const like = await data.read(new Uint32Array(1));
    return new Summer(setup, await runtime.compileLoop(clipping.step({ rows, like, bound })), rows);
  }

  /** A row whose gradient is not finite is left out: it would show through any noise. */
  sum(positions: Uint32Array, request: SumRequest): Promise<ClippedSum> {
    // Drawn once, so that leaving one row out changes no other row's dropout.
    return this.#sum(
      positions,
      Int32Array.from(positions, () => request.seeds.uint32() >>> 2),
      request,
    );
  }

  async #sum(positions: Uint32Array, seeds: Int32Array, request: SumRequest): Promise<ClippedSum> {
    const { model } = this.setup;
    let sums: Tensors = new Map(model.trainable.map(({ name, shape }) => [sumName(name), zeros('float32', shape)]));
    const [norms, losses] = [new Float32Array(positions.length), new Float32Array(positions.length)];
    const most = Math.ceil(CALL_VALUES / (this.chunk * sizeOf(model.schema.rowShape)));
    for (let done = 0; done < positions.length;) {
      request.signal.throwIfAborted();
      const part = positions.subarray(done, done + Math.min(this.#chunksPerCall, most) * this.chunk);
      const outputs = await this.#call(
        part,
        seeds.subarray(done, done + part.length),
        new Map([...request.weights, ...sums]),
      );
      sums = new Map(Array.from(sums.keys(), (name) => [name, outputs.get(name)!]));
      norms.set(floatsOf(outputs, NORMS_OUTPUT).subarray(0, part.length), done);
      losses.set(floatsOf(outputs, LOSSES_OUTPUT).subarray(0, part.length), done);
      done += part.length;
    }
    const isSound = (_: number, i: number): boolean => Number.isFinite(norms[i]);
    return norms.every(isSound)
      ? { sums, losses }
      : this.#sum(positions.filter(isSound), seeds.filter(isSound), request);
  }

  async #call(positions: Uint32Array, seeds: Int32Array, inputs: Map<string, Tensor>): Promise<Tensors> {
    const chunks = Math.ceil(positions.length / this.chunk);
    const length = chunks * this.chunk;
    // The last chunk is filled up with a row of the batch, so that no row outside it is touched.
    const filled = new Uint32Array(length).fill(positions[0]!);
    filled.set(positions);
    const drawn = new Int32Array(length).fill(seeds[0]!);
    drawn.set(seeds);
    const rows = new Map<string, Tensor>([
      ...batchTensors(await this.setup.data.read(filled)),
      [BATCH_INPUTS.seeds, { dtype: 'int32', shape: [length], data: drawn }],
      [PRESENT_INPUT, floatTensor(new Float32Array(length).fill(1, 0, positions.length), [length])],
    ]);
    for (const [name, tensor] of rows)
      inputs.set(name, { ...tensor, shape: [chunks, this.chunk, ...tensor.shape.slice(1)] });
    const began = performance.now();
    const outputs = await this.program.run(inputs);
    const milliseconds = performance.now() - began;
    this.#chunksPerCall = Math.max(1, Math.floor((chunks * CALL_MILLISECONDS) / milliseconds));
    this.#sweeper.note([...rows.values(), ...outputs.values()], milliseconds);
    this.#sweeper.sweepIfDue();
    return outputs;
  }
}

/** Small beside the batch, since on average half a chunk is only filling. */
function chunkRows({ model, batchSize }: SummerSetup): number {
  const { fewest, most } = CHUNK_ROWS;
  const values = model.layers.reduce((total, { outputShape }) => total + sizeOf(outputShape), 0);
  return fewest * Math.max(1, Math.round(Math.min(most, batchSize / 4, CHUNK_VALUES / values) / fewest));
}
