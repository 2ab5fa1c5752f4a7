import protobuf from 'protobufjs/light.js';
import { bytesOf, VERSION, type Tensor } from '#core';
import type { Attributes, ElementType } from '../graph/node.js';

export interface NodeProto {
  readonly opType: string;
  readonly domain?: string | undefined;
  readonly input: readonly string[];
  readonly output: readonly string[];
  readonly attribute: readonly object[];
}

export interface GraphProto {
  readonly name: string;
  readonly node: readonly NodeProto[];
  readonly initializer: readonly object[];
  readonly input: readonly object[];
  readonly output: readonly object[];
}

/** The domain of the kernels that only ONNX Runtime has. */
export const RUNTIME_DOMAIN = 'com.microsoft';

/** Only an exported file's inputs can be text. */
export type PortType = ElementType | 'string';

export const ELEMENT_TYPES: Readonly<Record<PortType, number>> = {
  float32: 1,
  uint8: 2,
  int32: 6,
  int64: 7,
  string: 8,
  bool: 9,
  float64: 11,
};

/** The part of onnx.proto that is written here: each field's number and type, with [] if it repeats. */
const MESSAGES: Record<string, Record<string, readonly [number, string]>> = {
  Model: {
    irVersion: [1, 'int64'],
    producerName: [2, 'string'],
    producerVersion: [3, 'string'],
    graph: [7, 'Graph'],
    opsetImport: [8, 'Opset[]'],
  },
  Opset: { domain: [1, 'string'], version: [2, 'int64'] },
  Graph: {
    node: [1, 'Node[]'],
    name: [2, 'string'],
    initializer: [5, 'Tensor[]'],
    input: [11, 'ValueInfo[]'],
    output: [12, 'ValueInfo[]'],
  },
  Node: {
    input: [1, 'string[]'],
    output: [2, 'string[]'],
    opType: [4, 'string'],
    attribute: [5, 'Attribute[]'],
    domain: [7, 'string'],
  },
  Attribute: {
    name: [1, 'string'],
    f: [2, 'float'],
    i: [3, 'int64'],
    s: [4, 'string'],
    g: [6, 'Graph'],
    ints: [8, 'int64[]'],
    type: [20, 'int32'],
  },
  Tensor: {
    dims: [1, 'int64[]'],
    dataType: [2, 'int32'],
    stringData: [6, 'string[]'],
    name: [8, 'string'],
    rawData: [9, 'bytes'],
  },
  ValueInfo: { name: [1, 'string'], type: [2, 'Type'] },
  Type: { tensorType: [1, 'TensorType'] },
  TensorType: { elemType: [1, 'int32'], shape: [2, 'Shape'] },
  Shape: { dim: [1, 'Dimension[]'] },
  Dimension: { dimValue: [1, 'int64'], dimParam: [2, 'string'] },
};

const ATTRIBUTE_TYPES = { float: 1, int: 2, string: 3, graph: 5, ints: 7 };

function messageTypes(): protobuf.Root {
  const nested = Object.entries(MESSAGES).map(([message, fields]): [string, protobuf.IType] => {
    const described = Object.entries(fields).map(([name, [id, type]]): [string, protobuf.IField] => [
      name,
      type.endsWith('[]') ? { id, type: type.slice(0, -2), rule: 'repeated' } : { id, type },
    ]);
    // In proto2 a field that holds 0 is still written, as ONNX requires of attributes.
    return [message, { edition: 'proto2', fields: Object.fromEntries(described) }];
  });
  return protobuf.Root.fromJSON({ nested: Object.fromEntries(nested) });
}

export const ONNX = messageTypes();
const MODEL = ONNX.lookupType('Model');

export function attributeProtos(attributes: Attributes): object[] {
  return Object.entries(attributes).map(([name, value]) => {
    if (typeof value === 'number') return { name, type: ATTRIBUTE_TYPES.int, i: value };
    if (typeof value === 'string') return { name, type: ATTRIBUTE_TYPES.string, s: value };
    return 'float' in value
      ? { name, type: ATTRIBUTE_TYPES.float, f: value.float }
      : { name, type: ATTRIBUTE_TYPES.ints, ints: value };
  });
}

export function graphAttribute(name: string, graph: GraphProto): object {
  return { name, type: ATTRIBUTE_TYPES.graph, g: graph };
}

export function tensorProto(name: string, tensor: Tensor): object {
  return { name, dims: tensor.shape, dataType: ELEMENT_TYPES[tensor.dtype], rawData: bytesOf(tensor) };
}

/** A length given as text is open. */
export function valueInfo(name: string, dtype: PortType, shape: readonly (number | string)[]): object {
  const dim = shape.map((length) => (typeof length === 'string' ? { dimParam: length } : { dimValue: length }));
  return { name, type: { tensorType: { elemType: ELEMENT_TYPES[dtype], shape: { dim } } } };
}

/** An ONNX file. A `standard` one may use no kernel that only ONNX Runtime has. `text` needs newer operators. */
export function encodeModel(
  graph: GraphProto | undefined,
  { standard, text }: { standard: boolean; text?: boolean },
): Uint8Array {
  const opsetImport = [
    { domain: '', version: text ? 20 : 18 },
    ...(standard ? [] : [{ domain: RUNTIME_DOMAIN, version: 1 }]),
  ];
  return MODEL.encode({
    irVersion: text ? 9 : 8,
    producerName: 'entente',
    producerVersion: VERSION,
    graph,
    opsetImport,
  }).finish();
}
