import {
  EntenteError,
  isFiniteTensor,
  printable,
  quote,
  sameShape,
  sizeOf,
  zeros,
  type DataSchema,
  type ModelMeta,
  type ModelTensor,
  type Random,
  type Registry,
  type Shape,
  type Tensor,
  type Tensors,
} from '#core';
import type { Rows } from '#data';
import {
  allLayers,
  ancestry,
  ANY_ROWS,
  expectProbabilities,
  invalidJob,
  parseNet,
  showShape,
  summarizeNet,
  trace,
  Value,
  valuesOf,
  withFrozenLayers,
  type Graph,
  type Layer,
  type LayerSummary,
  type NetSummary,
  type Node,
  type Values,
} from '#engine';
import { Loss, parseLoss, type BatchLoss } from '../losses/loss.js';
import { batchInputs, type Batch } from './batch.js';
import { fitWeights } from './fit-weights.js';
import { sharedTensors, trainableTensors, type ModelLayout } from './layout.js';

/** What `Model.forward` runs with. */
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

const NEW_LAYER = ', or set reinitialize: true on that layer to draw it afresh';

/**
 * A job's `nn_define` and its loss, fitted to a schema. It holds no weights and needs no runtime. Where the parties train
 * with their own scripts it has tensors alone: no layers, and no forward pass.
 */
export class Model implements ModelLayout {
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
  /** By name, in order. */
  readonly frozenLayers: readonly string[];
  /** @internal Whether a warm start draws any layer afresh. The earlier run's optimizers and other state then do not apply. */
  readonly reinitializes: boolean;
  /** @internal */
  readonly net: readonly Layer[];
  /** What the names of the tensors that a warm start draws afresh begin with. */
  readonly #redrawn: readonly string[];
  readonly #fitted: (Omit<NetSummary, 'output'> & { readonly loss: Loss }) | undefined;
  readonly #withNet: (net: readonly Layer[]) => Model;
  readonly #variants = new Map<string, Model>();

  /** @internal Throws if the layers do not fit each other, the data or the loss. */
  constructor(
    { nnDefine, loss, schema, tensors }: Pick<ModelMeta, 'nnDefine' | 'loss' | 'schema' | 'tensors'>,
    registry: Registry,
    net: readonly Layer[] = tensors ? [] : parseNet(nnDefine, registry),
  ) {
    this.net = net;
    this.#withNet = (other) => new Model({ nnDefine, loss, schema, tensors }, registry, other);
    this.frozenLayers = allLayers(net).flatMap(({ name, frozen }) => (frozen ? name : []));
    this.#redrawn = allLayers(net).flatMap(({ name, reinitialize }) => (reinitialize ? `${name}.` : []));
    this.reinitializes = this.#redrawn.length > 0;
    this.schema = schema;
    const summary = tensors ? undefined : summarizeNet(net, schema.rowShape);
    this.tensors = tensors ?? summary!.tensors;
    this.shared = sharedTensors(this.tensors);
    this.trainable = trainableTensors(this.tensors);
    this.layers = summary?.layers ?? [];
    this.outputShape = summary?.output.shape.slice(1) ?? [];
    this.parameterCount = this.tensors.reduce(
      (sum, { role, shape }) => sum + (role === 'parameter' ? sizeOf(shape) : 0),
      0,
    );
    if (!summary) return;
    const { output, ...facts } = summary;
    checkLookups(output, facts.layers, schema);
    const lossDefine = parseLoss(loss, registry);
    this.#fitted = { ...facts, loss: new Loss(lossDefine, schema, this.outputShape) };
    this.fittedLoss.perRow(output, this.batch(output.graph, ANY_ROWS));
    if (lossDefine.plugin.name === 'BCELoss') expectProbabilities(this.net);
  }

  /** @internal */
  get fittedLoss(): Loss {
    return this.#summary.loss;
  }

  get #summary(): Omit<NetSummary, 'output'> & { readonly loss: Loss } {
    if (this.#fitted) return this.#fitted;
    throw withoutNet('This model');
  }

  /** The same net with these layers frozen as well, or unfrozen. A container's layers must each be named. */
  withFrozen(layers: readonly string[], frozen = true): Model {
    if (layers.length === 0) return this;
    const key = JSON.stringify([layers, frozen]);
    if (!this.#variants.has(key)) this.#variants.set(key, this.#withNet(withFrozenLayers(this.net, layers, frozen)));
    return this.#variants.get(key)!;
  }

  /** Declares the inputs for a batch of so many rows. `like` shows whether the data has bytes or sample weights. */
  batch(graph: Graph, rows: number, like?: Rows): Batch {
    return batchInputs(graph, this.schema, rows, like);
  }

  /** Adds the net's forward pass on `x` to its graph. */
  forward(x: Value, { weights, seeds, span = [0, this.net.length] }: ForwardOptions): Pass {
    const { rowAxes } = this.#summary;
    const layers = new Map<string, Value>();
    const statistics = new Map<string, Value>();
    const output = trace(this.net.slice(...span), x, {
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
      rowAxis: (layer) => rowAxes.get(layer)!,
      finish: (layer, signal) => layers.set(layer.name, valuesOf(signal)[0]!),
    });
    if (output instanceof Value) return { output, layers, statistics };
    throw invalidJob(`the layers before position ${span[1]} end in a tuple. Stop after the Index that follows.`);
  }

  /** Adds the job's loss of `output` against the batch's labels. */
  loss(output: Value, batch: Pick<Batch, 'y' | 'weights'>): BatchLoss {
    return this.fittedLoss.ofBatch(output, batch);
  }

  /** Turns the net's output into what `predict` reports: probabilities for classes, otherwise the predicted label. */
  scores(output: Value): Value {
    return this.fittedLoss.scores(output);
  }

  /** Drawn from PyTorch's distributions, or as a layer's `initializer` says. */
  initialWeights(random: Random): Tensors {
    return new Map(this.tensors.map((spec) => [spec.name, this.#draw(spec, random)]));
  }

  /** @internal The first weights of a warm start: those given, but for layers with `reinitialize`, which are drawn. */
  warmWeights(given: Tensors, random: Random): Tensors {
    if (!this.#fitted) return inOrder(this.tensors, given);
    const kept = [...given].filter(([name]) => !this.isRedrawn(name));
    const drawn = this.tensors
      .filter(({ name }) => this.isRedrawn(name))
      .map((spec) => [spec.name, this.#draw(spec, random)] as const);
    return fitWeights(this.tensors, new Map([...kept, ...drawn]), NEW_LAYER);
  }

  /** @internal Whether a warm start ignores a tensor of this name, because its layer has `reinitialize`. */
  isRedrawn(name: string): boolean {
    return this.#redrawn.some((prefix) => name.startsWith(prefix));
  }

  /** @internal Someone's weights for this net, checked and in order. A counter that is absent starts at 0. */
  fitWeights(given: Tensors): Tensors {
    return fitWeights(this.tensors, given);
  }

  #draw({ name, dtype, shape }: ModelTensor, random: Random): Tensor {
    const tensor: Tensor = zeros(dtype, shape);
    if (tensor.dtype === 'float32') this.#summary.fills.get(name)!(tensor.data, random.derive(name));
    return tensor;
  }
}

/** Positions that come straight from the data must reach their table as whole numbers. */
function checkLookups(output: Value, layers: readonly LayerSummary[], { bytes, standardised }: DataSchema): void {
  if (!bytes && !standardised) return;
  const inputsOf = (node: Node): string[] =>
    ancestry([node]).flatMap((part) => (part.op === 'Input' ? part.params.name : []));
  const lookup = ancestry([output.node]).find(
    ({ op, inputs }) => op === 'Gather' && inputsOf(inputs[1]!).join() === 'input',
  );
  if (!lookup) return;
  const [table] = inputsOf(lookup.inputs[0]!);
  const layer = layers.findLast(({ name }) => table?.startsWith(`${name}.`));
  const place = layer ? `nn_define, layer ${printable(layer.name)} (${layer.type})` : 'nn_define';
  const fault = standardised
    ? 'the columns are standardised. Set dataset.scale to none'
    : 'the data is unsigned bytes, which are divided by 255. Save it as int16, int32 or int64';
  throw invalidJob(`${place}: a lookup needs whole numbers, but ${fault}.`);
}

/** The refusal to run a model that only the parties' scripts can. */
export function withoutNet(subject: string): EntenteError {
  return new EntenteError(
    'model',
    `${subject} was trained by the parties' own scripts, so Entente has its weights but no net. Get them with \`entente export MODEL --out model.safetensors\`.`,
  );
}

/** A script's tensors keep their types, and a frozen one may be a mask of infinities. */
function inOrder(tensors: readonly ModelTensor[], given: Tensors): Tensors {
  return new Map(
    tensors.map(({ name, frozen }) => {
      const tensor = given.get(name);
      if (tensor && (frozen || isFiniteTensor(tensor))) return [name, tensor];
      const fault = tensor
        ? 'holds NaN or infinity. List it under model.frozen, or start from other weights'
        : 'is missing';
      throw new EntenteError('model', `the tensor ${quote(name)} ${fault}.`);
    }),
  );
}
