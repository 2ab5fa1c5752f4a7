import { z } from 'zod';
import {
  byteLengthOf,
  DATA_TYPES,
  EntenteError,
  quote,
  specsOf,
  type DataType,
  type Tensors,
  type TensorSpec,
} from '#core';
import { DataType as WireType, type TensorEntry } from '../generated/entente/v1/tensor.js';

const WIRE_TYPES: Record<DataType, WireType> = {
  float32: WireType.DATA_TYPE_FLOAT32,
  float64: WireType.DATA_TYPE_FLOAT64,
  int32: WireType.DATA_TYPE_INT32,
  int64: WireType.DATA_TYPE_INT64,
  uint8: WireType.DATA_TYPE_UINT8,
};
const BY_WIRE_TYPE = new Map(Object.entries(WIRE_TYPES).map(([dtype, wire]) => [wire, dtype as DataType]));

export function encodeSpecs(specs: readonly TensorSpec[]): TensorEntry[] {
  return specs.map(({ name, dtype, shape }) => ({ name, dataType: WIRE_TYPES[dtype], shape: [...shape] }));
}

export function encodeIndex(tensors: Tensors): TensorEntry[] {
  return encodeSpecs(specsOf(tensors));
}

export function decodeSpecs(entries: readonly TensorEntry[]): TensorSpec[] {
  const names = new Set<string>();
  return entries.map(({ name, dataType, shape }) => {
    const dtype = BY_WIRE_TYPE.get(dataType);
    if (dtype === undefined || names.has(name) || !Number.isSafeInteger(byteLengthOf({ dtype, shape }))) {
      throw new EntenteError('protocol', `the tensor ${quote(name)} is repeated, or has an impossible type or shape.`);
    }
    names.add(name);
    return { name, dtype, shape };
  });
}

/** A tensor's description in JSON. */
export const tensorSpec = z.object({
  name: z.string(),
  dtype: z.enum(DATA_TYPES),
  shape: z.array(z.int().min(0)).readonly(),
});

export const tensorSpecs = z
  .array(tensorSpec)
  .refine(
    (specs) =>
      new Set(specs.map(({ name }) => name)).size === specs.length &&
      specs.every((spec) => Number.isSafeInteger(byteLengthOf(spec))),
    'a tensor is repeated, or has an impossible shape.',
  );
