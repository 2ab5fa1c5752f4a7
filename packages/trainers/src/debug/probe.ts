import {
  byteLengthOf,
  bytesOf,
  floatsOf,
  floatTensor,
  nearest,
  quote,
  sizeOf,
  tensorFromBytes,
  type DumpSettings,
  type Job,
  type ModelTensor,
  type Random,
  type Tensor,
  type Tensors,
} from '#core';
import type { Dataset, Rows } from '#data';
import {
  ANY_ROWS,
  gradients,
  Graph,
  invalidJob,
  range,
  type Program,
  type Runtime,
  type Value,
  type Values,
} from '#engine';
import { joinParts } from '../losses/parts.js';
import { batchTensors } from '../model/batch.js';
import type { Model } from '../model/model.js';

/** A step that is about to be taken. */
export interface ProbedStep {
  /** With the layers frozen that are frozen in this step. */
  readonly model: Model;
  readonly weights: Tensors;
  readonly positions: Uint32Array;
  /** The numbers of rows to compute at a time. */
  readonly parts: readonly number[];
  /** Its next numbers are the rows' seeds. */
  readonly seeds: Random;
  readonly augment?: Random | undefined;
}

const gradientOf = (name: string): string => `${name}.grad`;
const outputOf = (layer: string): string => `${layer}.output`;

/** The tensors that `dump.parameters` stands for. Throws if the settings name something that the net lacks. */
export function dumpedTensors({ layers, tensors }: Model, settings: DumpSettings): ModelTensor[] {
  const layerNames = layers.map(({ name }) => name);
  const unknown = (key: string, name: string, known: readonly string[]): Error =>
    invalidJob(
      `dump.${key}: the net has no ${quote(name)} among its ${key}. The nearest is ${quote(nearest(name, known) ?? '')}.`,
    );
  const absent = settings.layers.find((name) => !layerNames.includes(name));
  if (absent !== undefined) throw unknown('layers', absent, layerNames);
  const chosen = settings.parameters.flatMap((wanted) => {
    const found = tensors.filter(({ name }) => name === wanted || name.startsWith(`${wanted}.`));
    if (found.length > 0) return found;
    throw unknown(
      'parameters',
      wanted,
      tensors.map(({ name }) => name),
    );
  });
  return [...new Set(chosen)];
}

/**
 * Computes a step's forward and backward pass a second time, in programs of its own, and keeps what a dump shows.
 * Reading those values out of the training step would change how it is fused, and so its bits.
 */
export class Probe {
  /** About how much one step gives. */
  readonly bytes: number;
  readonly #tensors: readonly ModelTensor[];
  readonly #rowAxes: ReadonlyMap<string, number>;
  readonly #programs = new Map<string, Program>();

  constructor(
    private readonly settings: DumpSettings,
    private readonly setup: {
      readonly job: Job;
      readonly model: Model;
      readonly data: Dataset;
      readonly runtime: Runtime;
    },
  ) {
    const { model, data } = setup;
    this.#tensors = dumpedTensors(model, settings);
    const graph = new Graph();
    const { layers } = model.forward(model.batch(graph, ANY_ROWS).x, { weights: graph.inputs(model.tensors) });
    this.#rowAxes = new Map(settings.layers.map((name) => [name, layers.get(name)!.shape.indexOf(ANY_ROWS)]));
    const outputs = model.layers.filter(({ name }) => this.#rowAxes.has(name));
    const perRow = outputs.reduce(
      (sum, { outputShape }) => sum + 2 * sizeOf(outputShape),
      sizeOf(model.schema.labelShape),
    );
    const fixed = this.#tensors.reduce((sum, tensor) => sum + 2 * byteLengthOf(tensor), 0);
    this.bytes = fixed + 4 * perRow * Math.min(settings.rows, data.rows);
  }

  /** Arrays by name. Those of rows hold the step's first `settings.rows`. */
  async run({ model, weights, positions, parts, seeds, augment }: ProbedStep): Promise<Tensors> {
    const { data, job } = this.setup;
    const byRow = new Map<string, Tensor[]>();
    const sums = new Map<string, Float32Array>();
    const losses = [];
    let start = 0;
    for (const size of parts) {
      const shown = Math.max(0, Math.min(size, this.settings.rows - start));
      const rows = await data.read(positions.subarray(start, (start += size)), augment);
      const program = await this.#compile(model, rows, shown);
      const results = await program.run(new Map([...weights, ...batchTensors(rows, seeds)]));
      losses.push({ sum: floatsOf(results, 'sum')[0]!, normaliser: floatsOf(results, 'normaliser')[0]! });
      for (const [key, tensor] of results) {
        const [kind, name] = [key.slice(0, key.indexOf(' ')), key.slice(key.indexOf(' ') + 1)];
        if (kind === 'rows') byRow.set(name, [...(byRow.get(name) ?? []), tensor]);
        if (kind === 'batch') sums.set(name, added(floatsOf(results, key), sums.get(name)));
      }
    }
    const { loss, divisor } = joinParts(losses, job.loss);
    const arrays = new Map<string, Tensor>([['batch_loss', floatTensor([loss], [])]]);
    for (const [name, pieces] of byRow) arrays.set(name, joinRows(pieces, name.endsWith(gradientOf('')) ? divisor : 1));
    for (const { name, shape } of this.#tensors) {
      arrays.set(name, weights.get(name)!);
      const gradient = sums.get(name)?.map((sum) => sum / divisor);
      if (gradient) arrays.set(gradientOf(name), floatTensor(gradient, shape));
    }
    return arrays;
  }

  async #compile(model: Model, like: Rows, shown: number): Promise<Program> {
    const key = JSON.stringify([like.x.shape[0], shown, model.frozenLayers]);
    if (!this.#programs.has(key))
      this.#programs.set(key, await this.setup.runtime.compile(this.#build(model, like, shown)));
    return this.#programs.get(key)!;
  }

  /** Outputs named `rows NAME` are joined over a batch's parts, and those named `batch NAME` are added up. */
  #build(model: Model, like: Rows, shown: number): Values {
    const graph = new Graph();
    const batch = model.batch(graph, like.x.shape[0]!, like);
    const weights = graph.inputs(model.tensors);
    const { output, layers } = model.forward(batch.x, { weights, seeds: batch.seeds });
    const { sum, normaliser, rows } = model.loss(output, batch);
    const outputs = new Map([
      ['sum', sum],
      ['normaliser', normaliser],
    ]);
    const learning = model.trainable.filter(({ name }) => this.#tensors.some((tensor) => tensor.name === name));
    for (const [name, gradient] of gradients(sum, graph.inputs(learning))) outputs.set(`batch ${name}`, gradient);
    if (shown === 0) return outputs;

    const show = (name: string, value: Value, rowAxis = 0): void => {
      const rowsFirst = value.permute([rowAxis, ...range(value.shape.length).toSpliced(rowAxis, 1)]);
      outputs.set(`rows ${name}`, rowsFirst.slice(0, 0, shown));
    };
    show('label', batch.y);
    show('loss', rows);
    const ofLayers = gradients(sum, new Map(Array.from(this.#rowAxes.keys(), (name) => [name, layers.get(name)!])));
    for (const [name, rowAxis] of this.#rowAxes) {
      show(outputOf(name), layers.get(name)!.cast('float32'), rowAxis);
      show(gradientOf(outputOf(name)), ofLayers.get(name)!, rowAxis);
    }
    return outputs;
  }
}

function added(part: Float32Array, earlier: Float32Array | undefined): Float32Array {
  return earlier ? earlier.map((sum, i) => sum + part[i]!) : part;
}

/** Labels may be whole numbers, which are never divided. */
function joinRows(pieces: readonly Tensor[], divisor: number): Tensor {
  const [{ dtype, shape }] = pieces as [Tensor];
  const rows = pieces.reduce((total, piece) => total + piece.shape[0]!, 0);
  const joined = tensorFromBytes(dtype, shape.with(0, rows), Buffer.concat(pieces.map(bytesOf))) as Tensor;
  if (joined.dtype !== 'float32' || divisor === 1) return joined;
  return floatTensor(
    joined.data.map((value) => value / divisor),
    joined.shape,
  );
}
