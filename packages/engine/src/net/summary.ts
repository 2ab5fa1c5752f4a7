import { counted, formatShape, sameShape, sizeOf, type ModelTensor, type Shape } from '#core';
import { invalidJob } from '../errors.js';
import { Graph, Value } from '../graph/graph.js';
import { ANY_ROWS, holdsRows, mixesRows, showShape } from '../graph/shapes.js';
import type { Initial, Signal } from '../layers/plugin.js';
import type { Layer } from './define.js';
import { eachValue, type Fill } from './initializers.js';
import { trace, valuesOf } from './trace.js';

/** One layer of a `Model`. */
export interface LayerSummary {
  readonly name: string;
  readonly type: string;
  /** For one row. Of a tuple, its first value's. */
  readonly outputShape: Shape;
  /** A container's own, without those of the layers inside it, which are listed after it. */
  readonly parameterCount: number;
}

/** What one pass with an open number of rows shows about a net. */
export interface NetSummary {
  readonly tensors: readonly ModelTensor[];
  readonly fills: ReadonlyMap<string, Fill>;
  readonly layers: readonly LayerSummary[];
  readonly rowAxes: ReadonlyMap<Layer, number>;
  readonly output: Value;
}

const MOST_VALUES = 2 ** 31 - 1;

export function summarizeNet(net: readonly Layer[], rowShape: Shape): NetSummary {
  const graph = new Graph();
  const tensors = new Map<string, ModelTensor & { readonly layer: Layer }>();
  const fills = new Map<string, Fill>();
  const rowAxes = new Map<Layer, number>();
  const summaries = new Map<Layer, LayerSummary>();

  const output = trace(net, graph.input('input', [ANY_ROWS, ...rowShape]), {
    training: false,
    tensor(tensor, initial, layer) {
      checkShape(tensor, tensors.get(tensor.name));
      tensors.set(tensor.name, { ...tensor, layer });
      fills.set(tensor.name, fillFor(tensor, initial, layer));
      return graph.input(tensor.name, tensor.shape, tensor.dtype);
    },
    update: () => undefined,
    rowAxis(layer, input) {
      rowAxes.set(layer, input.shape.indexOf(ANY_ROWS));
      return rowAxes.get(layer)!;
    },
    finish(layer, signal) {
      const own = [...tensors.values()].filter((tensor) => tensor.layer === layer && tensor.role === 'parameter');
      const idle = Object.keys(layer.initializers).find(
        (role) => !own.some((tensor) => initializerRole(tensor) === role),
      );
      if (idle) throw invalidJob(`initializer.${idle}: this layer has no ${idle}. Remove the key.`);
      const parameterCount = own.reduce((total, { shape }) => total + sizeOf(shape), 0);
      summaries.set(layer, {
        name: layer.name,
        type: layer.plugin.name,
        outputShape: shapeOfRow(signal),
        parameterCount,
      });
    },
  });
  if (!(output instanceof Value) || output.shape[0] !== ANY_ROWS) {
    const end = output instanceof Value ? showShape(output.shape) : 'a tuple';
    throw invalidJob(
      `nn_define ends in ${end}, but it must end in one value with the rows first. Add an Index or Select.`,
    );
  }
  return {
    tensors: Array.from(tensors.values(), ({ name, dtype, shape, role, frozen, personal }) => ({
      name,
      dtype,
      shape,
      role,
      frozen,
      personal,
    })),
    // A layer asks for its row axis before it runs, so containers come before what they hold.
    layers: Array.from(rowAxes.keys(), (layer) => summaries.get(layer)!),
    fills,
    rowAxes,
    output,
  };
}

function checkShape({ name, shape }: ModelTensor, earlier: ModelTensor | undefined): void {
  if (shape.some(holdsRows) || !shape.every((length) => Number.isInteger(length) && length > 0)) {
    throw invalidJob(`the tensor ${name} cannot have the shape ${showShape(shape)}. Use fixed lengths of at least 1.`);
  }
  if (sizeOf(shape) > MOST_VALUES) {
    throw invalidJob(
      `the tensor ${name} would be ${formatShape(shape)}, but one holds at most ${counted(MOST_VALUES, 'value')}. Make it smaller.`,
    );
  }
  if (earlier && !sameShape(earlier.shape, shape))
    throw invalidJob(`the tensor ${name} is declared with two shapes. Rename one.`);
}

/** As in FATE, an initializer reaches only the first forward layer of a recurrent stack. */
function initializerRole({ name, role }: ModelTensor): 'weight' | 'bias' | undefined {
  return role === 'parameter'
    ? (/\.(weight|bias)(?:_[ih]h_l0)?$/.exec(name)?.[1] as 'weight' | 'bias' | undefined)
    : undefined;
}

function fillFor(tensor: ModelTensor, initial: Initial, layer: Layer): Fill {
  const role = initializerRole(tensor);
  const chosen = role && layer.initializers[role]?.(tensor.shape);
  if (chosen) return chosen;
  if (typeof initial === 'number') return (data) => data.fill(initial);
  if (typeof initial === 'function') return eachValue(initial);
  throw invalidJob(`the tensor ${tensor.name} has no first values. Give a number or a function after its shape.`);
}

function shapeOfRow(signal: Signal): Shape {
  const values = valuesOf(signal);
  for (const { shape } of values) {
    if (!sameShape(shape.filter(holdsRows), [ANY_ROWS])) throw mixesRows(`an output of ${showShape(shape)}`);
  }
  return values[0]!.shape.filter((length) => length !== ANY_ROWS);
}
