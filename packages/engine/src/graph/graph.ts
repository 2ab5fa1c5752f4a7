import { createHash } from 'node:crypto';
import { floatTensor, sameShape, zeros, type DataType, type Shape, type Tensor, type TensorSpec } from '#core';
import { invalidJob } from '../errors.js';
import type { ElementType, Node, Op, OpParams } from './node.js';
import { showShape } from './shapes.js';
import { Value, type Values } from './value.js';

const NEVER_SHARED: ReadonlySet<Op> = new Set(['Mark', 'Custom', 'Shortcut']);

interface Result {
  readonly shape: Shape;
  /** That of the first input by default. */
  readonly dtype?: ElementType;
}

/** A computation under construction. Nothing is computed until a `Runtime` compiles some of its values and runs them. */
export class Graph {
  readonly #nodes = new Map<string, Node>();
  readonly #inputs = new Map<string, Value>();

  /** A value that is fed by this name on every run. Asking for it again gives the same value. */
  input(name: string, shape: Shape, dtype: DataType = 'float32'): Value {
    const value = this.#inputs.get(name) ?? new Value(this, this.node('Input', { name }, [], { shape, dtype }));
    if (!sameShape(value.shape, shape) || value.dtype !== dtype) {
      throw invalidJob(`the input "${name}" is already ${value.dtype} ${showShape(value.shape)}. Use another name.`);
    }
    this.#inputs.set(name, value);
    return value;
  }

  /** One input for each tensor. It is fed as `prefix + name`, and listed under its name alone. */
  inputs(specs: Iterable<TensorSpec>, prefix = ''): Values {
    return new Map(Array.from(specs, ({ name, shape, dtype }) => [name, this.input(prefix + name, shape, dtype)]));
  }

  /** Numbers that are compiled in: one number, a flat list or a tensor. */
  constant(numbers: number | readonly number[] | Tensor): Value {
    if (typeof numbers === 'number') return this.scalar(numbers, 'float32');
    const tensor = 'dtype' in numbers ? numbers : floatTensor(numbers);
    return new Value(this, this.node('Constant', { tensor }, [], tensor));
  }

  /** @internal */
  scalar(number: number, dtype: DataType): Value {
    const tensor = zeros(dtype, []);
    tensor.data[0] = dtype === 'int64' ? BigInt(Number.isInteger(number) ? number : 0) : number;
    if (!dtype.startsWith('float') && Number(tensor.data[0]) !== number) {
      throw invalidJob(`${dtype} cannot hold the number ${number}. Cast the value to float32 first.`);
    }
    return this.constant(tensor);
  }

  /** @internal Adds a node, or finds the one that already computes the same. */
  node<O extends Op>(op: O, params: OpParams[O], inputs: readonly Node[], result: Result): Node {
    const id = this.#nodes.size;
    const { shape, dtype = inputs[0]!.dtype } = result;
    const key = NEVER_SHARED.has(op)
      ? String(id)
      : `${op} ${inputs.map((input) => input.id).join()} ${shape.join()} ${dtype} ${JSON.stringify(params, keyPart)}`;
    const node = this.#nodes.get(key) ?? ({ id, op, params, inputs, shape, dtype } as Node);
    this.#nodes.set(key, node);
    return node;
  }

  /** @internal */
  reshaped(node: Node, shape: Shape): Node {
    return sameShape(node.shape, shape) ? node : this.node('Reshape', {}, [node], { shape });
  }
}

function keyPart(_: string, item: unknown): unknown {
  if (typeof item === 'number') return String(item);
  if (!ArrayBuffer.isView(item)) return item;
  return createHash('sha256')
    .update(new Uint8Array(item.buffer, item.byteOffset, item.byteLength))
    .digest('base64');
}
