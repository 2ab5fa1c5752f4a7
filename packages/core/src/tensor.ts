import { quote } from './text.js';

const ARRAY_TYPES = {
  float32: Float32Array,
  float64: Float64Array,
  int32: Int32Array,
  int64: BigInt64Array,
  uint8: Uint8Array,
} as const;

/** The type of a tensor's elements. */
export type DataType = keyof typeof ARRAY_TYPES;
export const DATA_TYPES = Object.keys(ARRAY_TYPES) as DataType[];

/** The typed array that holds each `DataType`. */
export interface ArrayOf {
  float32: Float32Array;
  float64: Float64Array;
  int32: Int32Array;
  int64: BigInt64Array;
  uint8: Uint8Array;
}

/** The length of each axis. */
export type Shape = readonly number[];

/** Numbers in row-major order. Whoever is handed a tensor reads it and never changes it. */
export type Tensor<T extends DataType = DataType> = {
  [D in T]: { readonly dtype: D; readonly shape: Shape; readonly data: ArrayOf[D] };
}[T];

/** Tensors by name, in a fixed order. */
export type Tensors = ReadonlyMap<string, Tensor>;

/** A tensor's description, without its numbers. */
export interface TensorSpec {
  readonly name: string;
  readonly dtype: DataType;
  readonly shape: Shape;
}

/** How many elements a tensor of this shape has. */
export function sizeOf(shape: Shape): number {
  return shape.reduce((size, length) => size * length, 1);
}

export function bytesPerValue(dtype: DataType): number {
  return ARRAY_TYPES[dtype].BYTES_PER_ELEMENT;
}

export function byteLengthOf({ dtype, shape }: Pick<TensorSpec, 'dtype' | 'shape'>): number {
  return sizeOf(shape) * bytesPerValue(dtype);
}

export function bytesIn(specs: readonly TensorSpec[]): number {
  return specs.reduce((sum, spec) => sum + byteLengthOf(spec), 0);
}

export function sameShape(a: Shape, b: Shape): boolean {
  return a.length === b.length && a.every((length, axis) => length === b[axis]);
}

export function formatShape(shape: Shape): string {
  return `[${shape.join(', ')}]`;
}

/** A new tensor that is 0 throughout. */
export function zeros<T extends DataType>(dtype: T, shape: Shape): Tensor<T> {
  return { dtype, shape, data: new ARRAY_TYPES[dtype](sizeOf(shape)) } as Tensor<T>;
}

/** A float32 tensor of the given values; a flat list unless `shape` says otherwise. */
export function floatTensor(values: ArrayLike<number>, shape: Shape = [values.length]): Tensor<'float32'> {
  if (values.length !== sizeOf(shape))
    throw new RangeError(`${values.length} values do not fill ${formatShape(shape)}`);
  return { dtype: 'float32', shape, data: values instanceof Float32Array ? values : Float32Array.from(values) };
}

/** The values of the float32 tensor `name`. */
export function floatsOf(tensors: Tensors, name: string): Float32Array {
  const tensor = tensors.get(name);
  if (tensor?.dtype !== 'float32') throw new RangeError(`There is no float32 tensor named ${name}`);
  return tensor.data;
}

/** A view of a tensor's bytes. Every processor that the runtime supports is little-endian. */
export function bytesOf({ data }: Tensor): Uint8Array {
  return new Uint8Array(data.buffer, data.byteOffset, data.byteLength);
}

/** Reads `bytes` as a tensor, copying only when they are not aligned. */
export function tensorFromBytes<T extends DataType>(dtype: T, shape: Shape, bytes: Uint8Array): Tensor<T> {
  if (bytes.length !== byteLengthOf({ dtype, shape })) {
    throw new RangeError(`${bytes.length} bytes do not fill ${dtype} ${formatShape(shape)}`);
  }
  const aligned = bytes.byteOffset % bytesPerValue(dtype) === 0 ? bytes : new Uint8Array(bytes);
  const data = new ARRAY_TYPES[dtype](aligned.buffer as ArrayBuffer, aligned.byteOffset, sizeOf(shape));
  return { dtype, shape, data } as Tensor<T>;
}

export function specsOf(tensors: Tensors): TensorSpec[] {
  return [...tensors].map(([name, { dtype, shape }]) => ({ name, dtype, shape }));
}

/** How `given` differs from `expected`, as the end of a sentence about the sender. Undefined if they are equal. */
export function layoutFault(given: readonly TensorSpec[], expected: readonly TensorSpec[]): string | undefined {
  const describe = ({ name, dtype, shape }: TensorSpec): string =>
    `${quote(name)} (${dtype} ${formatShape(shape.slice(0, 16))})`;
  for (let i = 0; i < given.length || i < expected.length; i++) {
    const [found, wanted] = [given[i], expected[i]];
    if (!found) return `it lacks the tensor ${describe(wanted!)}`;
    if (!wanted) return `it has the unexpected tensor ${describe(found)}`;
    if (found.name !== wanted.name || found.dtype !== wanted.dtype || !sameShape(found.shape, wanted.shape)) {
      return `it has the tensor ${describe(found)} in place of ${describe(wanted)}`;
    }
  }
  return undefined;
}

/** False if the tensor holds NaN or an infinity. */
export function isFiniteTensor(tensor: Tensor): boolean {
  if (tensor.dtype === 'float64') return tensor.data.every(Number.isFinite);
  if (tensor.dtype !== 'float32') return true;
  return areFinite(new Int32Array(tensor.data.buffer, tensor.data.byteOffset, tensor.data.length));
}

/** Adding one to an all-ones exponent carries into the sign bit. That needs no branch, and four at a time is twice as fast. */
function areFinite(floats: Int32Array): boolean {
  const EXPONENT = 0x7f800000;
  const ONE = 0x00800000;
  let carried = 0;
  let i = 0;
  for (const end = floats.length - 3; i < end; i += 4) {
    carried |= ((floats[i]! & EXPONENT) + ONE) | ((floats[i + 1]! & EXPONENT) + ONE);
    carried |= ((floats[i + 2]! & EXPONENT) + ONE) | ((floats[i + 3]! & EXPONENT) + ONE);
  }
  for (; i < floats.length; i++) carried |= (floats[i]! & EXPONENT) + ONE;
  return carried >= 0;
}
