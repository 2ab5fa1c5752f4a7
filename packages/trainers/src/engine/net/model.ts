import { counted, EntenteError, formatShape, isFiniteTensor, listOf, quote, sameShape, sizeOf, zeros } from '#core';
import type { DataSchema, ModelMeta, Random, Registry, Shape, Tensor, Tensors } from '#core';
import type { Rows } from '../../data/dataset.js';
import type { Graph } from '../graph/graph.js';
import { ancestry } from '../graph/node.js';
import { ANY_ROWS, misfit, showShape } from '../graph/shapes.js';
import { Value, type Values } from '../graph/value.js';
import { Loss, parseLoss, type BatchLoss } from '../losses/loss.js';
import { batchInputs, type Batch } from './batch.js';
import { parseNet, type Layer } from './define.js';
import { survey, type LayerSummary, type Survey } from './survey.js';
import { trace, valuesOf, type ModelTensor } from './trace.js';

export interface ForwardOptions {
  /** A value for each tensor of the layers that run. They can be any values: inputs, or results of a step. */
  readonly weights: Values;
  /** For training mode, the batch's seeds. Without them dropout is off and running statistics are used. */
  readonly seeds?: Value | undefined;
  /** Runs only the layers from this position up to, but not including, that one. */
  readonly span?: readonly [from: number, to: number];
}

/** One forward pass. */
export interface Pass {
  readonly output: Value;
  /** Each layer's output by the layer's name. Of a tuple, its first value. */
  readonly layers: Values;
  /** The next value of each running statistic and counter that this pass changes. */
  readonly statistics: Values;
}

/** A net and its loss, fitted to a schema. It holds no weights and needs no runtime. */
export class Model {
  readonly schema: DataSchema;
  /** For one row. */
  readonly outputShape: Shape;
  readonly parameterCount: number;
  /** Named, shaped and ordered as in PyTorch's `state_dict`. */
  readonly tensors: readonly ModelTensor[];
  /** The tensors that a party sends back: those that are neither frozen nor personal. */
  readonly shared: readonly ModelTensor[];
  /** The parameters that are not frozen. */
  readonly trainable: readonly ModelTensor[];
  readonly layers: readonly LayerSummary[];
  /** @internal */
  readonly fittedLoss: Loss;
  readonly #net: readonly Layer[];
  readonly #survey: Omit<Survey, 'output'>;

  /** Throws if the layers do not fit each other, the data or the loss. */
  constructor({ nnDefine, loss, schema }: Pick<ModelMeta, 'nnDefine' | 'loss' | 'schema'>, registry: Registry) {
    this.#net = parseNet(nnDefine, registry);
    const { output, ...facts } = survey(this.#net, schema.rowShape);
    if (schema.standardised && looksUpInput(output)) {
      throw misfit(
        'nn_define: an Embedding needs whole numbers, but the columns are standardised. Set dataset.scale to none.',
      );
    }
    this.#survey = facts;
    this.schema = schema;
    this.outputShape = output.shape.slice(1);
    this.tensors = facts.tensors;
    this.shared = facts.tensors.filter(({ frozen, personal }) => !frozen && !personal);
    this.trainable = facts.tensors.filter(({ role, frozen }) => role === 'parameter' && !frozen);
    this.layers = facts.layers;
    this.parameterCount = facts.layers.reduce((total, layer) => total + layer.parameterCount, 0);
    this.fittedLoss = new Loss(parseLoss(loss, registry), schema, this.outputShape);
    this.fittedLoss.perRow(output, this.batch(output.graph, ANY_ROWS));
  }

  /** Declares the inputs for a batch of so many rows. `like` shows whether the data has bytes or sample weights. */
  batch(graph: Graph, rows: number, like?: Rows): Batch {
    return batchInputs(graph, this.schema, rows, like);
  }

  /** Adds the net's forward pass on `x` to its graph. */
  forward(x: Value, { weights, seeds, span = [0, this.#net.length] }: ForwardOptions): Pass {
    const layers = new Map<string, Value>();
    const statistics = new Map<string, Value>();
    const output = trace(this.#net.slice(...span), x, {
      training: seeds !== undefined,
      seeds,
      tensor({ name, shape }) {
        const value = weights.get(name);
        if (value && sameShape(value.shape, shape)) return value;
        throw new EntenteError(
          'plugin',
          `it needs ${name} as ${showShape(shape)}, but got ${value ? showShape(value.shape) : 'nothing'}. Give it among the weights.`,
        );
      },
      update: (name, value) => statistics.set(name, value),
      rowAxis: (layer) => this.#survey.rowAxes.get(layer)!,
      finish: (layer, signal) => layers.set(layer.name, valuesOf(signal)[0]!),
    });
    if (output instanceof Value) return { output, layers, statistics };
    throw misfit(`the layers before position ${span[1]} end in a tuple. Stop after the Index that follows.`);
  }

  /** Adds the job's loss of `output` against the batch's labels. */
  loss(output: Value, batch: Pick<Batch, 'y' | 'weights'>): BatchLoss {
    return this.fittedLoss.ofBatch(output, batch);
  }

  /** Turns the net's output into what `predict` reports: probabilities for classes, otherwise the output itself. */
  scores(output: Value): Value {
    return this.fittedLoss.scores(output);
  }

  /** Drawn from PyTorch's distributions, or as a layer's `initializer` says. */
  initialWeights(random: Random): Tensors {
    return new Map(
      this.tensors.map(({ name, dtype, shape }) => {
        const tensor: Tensor = zeros(dtype, shape);
        if (tensor.dtype === 'float32') this.#survey.fills.get(name)!(tensor.data, random.derive(name));
        return [name, tensor];
      }),
    );
  }

  /** Someone's weights for this net, checked and in order. A counter that is absent starts at 0. */
  fitWeights(given: Tensors): Tensors {
    const known = new Set(this.tensors.map(({ name }) => name));
    const strangers = [...given.keys()].filter((name) => !known.has(name)).map(quote);
    const fitted = new Map(this.tensors.map((spec) => [spec.name, fitTensor(spec, given.get(spec.name), strangers)]));
    if (strangers.length === 0) return fitted;
    const which = `${counted(strangers.length, 'tensor')} that the net lacks: ${listOf(strangers, 6)}`;
    throw new EntenteError('model', `the weights have ${which}. Make nn_define the net that they were saved from.`);
  }
}

function looksUpInput(output: Value): boolean {
  const positions = ancestry([output.node]).flatMap(({ op, inputs }) => (op === 'Gather' ? [inputs[1]!] : []));
  return positions.some((node) =>
    ancestry([node]).every((part) => part.op !== 'Input' || part.params.name === 'input'),
  );
}

function fitTensor(spec: ModelTensor, given: Tensor | undefined, strangers: readonly string[]): Tensor {
  const { name, dtype, shape, role } = spec;
  const refuse = (fault: string): EntenteError => new EntenteError('model', `the tensor ${quote(name)} ${fault}`);
  if (!given) {
    if (role === 'counter') return zeros(dtype, shape);
    const others = strangers.length > 0 ? `, which have ${listOf(strangers, 6)} instead` : '';
    throw refuse(`is missing from the weights${others}. Make nn_define the net that they were saved from.`);
  }
  if (role === 'counter' ? sizeOf(given.shape) !== 1 : !sameShape(given.shape, shape)) {
    throw refuse(
      `is ${formatShape(given.shape)} in the weights but ${formatShape(shape)} in the net. Make nn_define and the data fit the weights, or start without them.`,
    );
  }
  if (!isFiniteTensor(given)) throw refuse('holds NaN or infinity. Start from other weights.');
  if (role === 'counter')
    return { dtype: 'int64', shape, data: BigInt64Array.of(BigInt(Math.round(Number(given.data[0])))) };
  if (given.dtype === 'float32') return given;
  if (given.dtype === 'float64')
    return fitTensor(spec, { dtype: 'float32', shape, data: Float32Array.from(given.data) }, strangers);
  throw refuse(`is ${given.dtype}, but the net needs floating-point numbers. Save it as float32.`);
}
