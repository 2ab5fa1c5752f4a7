import type { Shape, Tensors } from '#core';
import { ancestry, type ElementType, type Node } from '../graph/node.js';
import { ANY_ROWS, holdsRows, misfit } from '../graph/shapes.js';
import { simplify } from '../graph/simplify.js';
import type { Value, Values } from '../graph/value.js';
import { lower } from './lower.js';
import { attributeProtos, encodeModel, graphAttribute, valueInfo } from './proto.js';
import { Writer } from './writer.js';

/** An input or output of an encoded graph. A length given as text is open. */
export interface Port {
  readonly name: string;
  /** What the ONNX file calls it. */
  readonly wire: string;
  readonly dtype: ElementType;
  readonly shape: readonly (number | string)[];
}

export interface Encoded {
  readonly bytes: Uint8Array;
  readonly inputs: readonly Port[];
  readonly outputs: readonly Port[];
}

/** One step of a loop, which a program repeats many times in one call. */
export interface LoopStep {
  /** For each input that the step changes, by name, its next value. The last ones come out under the same names. */
  readonly carried: Values;
  /** The inputs that are fed one slice for each step, stacked along a new first axis. */
  readonly sliced: readonly Value[];
  /** What comes out for each step, stacked along a new first axis. */
  readonly outputs: Values;
}

function openShape(shape: Shape): (number | string)[] {
  return shape.map((length) =>
    holdsRows(length) ? (length === ANY_ROWS ? 'rows' : `rows_${length / ANY_ROWS}`) : length,
  );
}

function port(name: string, wire: string, { dtype, shape }: Node, ...leading: string[]): Port {
  return { name, wire, dtype, shape: [...leading, ...openShape(shape)] };
}

function describe({ wire, dtype, shape }: Port): object {
  return valueInfo(wire, dtype, shape);
}

function simplified(values: readonly Value[]): Node[] {
  const [first] = values;
  if (!first) throw misfit('there is nothing to compile. Name at least one output.');
  return simplify(
    first.graph,
    values.map((value) => first.operand(value).stored()),
  );
}

function graphProto(name: string, writer: Writer, inputs: readonly Port[], outputs: readonly Port[]) {
  return {
    name,
    node: writer.nodes,
    initializer: writer.initializers,
    input: inputs.map(describe),
    output: outputs.map(describe),
  };
}

/**
 * A graph that computes `outputs`. With `exported`, it is a file for others: those inputs become constants, names are
 * kept, and only standard ops are used.
 */
export function encodeGraph(outputs: Values, exported?: Tensors): Encoded {
  const standard = exported !== undefined;
  const results = simplified([...outputs.values()]);
  const writer = new Writer();
  const inputs: Port[] = [];
  for (const node of ancestry(results)) {
    if (node.op !== 'Input') {
      writer.bind(node, lower(node, writer, { standard }));
      continue;
    }
    const { name } = node.params;
    const wire = writer.bind(node, standard ? name : writer.freshName());
    const fixed = exported?.get(name);
    if (fixed) writer.constant(fixed, wire);
    else inputs.push(port(name, wire, node));
  }
  const ports = [...outputs.keys()].map((name, i) => port(name, standard ? name : writer.freshName(), results[i]!));
  writer.publish(
    results.map((node) => writer.nameOf(node)),
    ports.map(({ wire }) => wire),
  );
  return { bytes: encodeModel(graphProto('entente', writer, inputs, ports), { standard }), inputs, outputs: ports };
}

/** A graph that repeats a step inside one Scan. What is the same in every step is computed once, before it. */
export function encodeLoop({ carried, sliced, outputs }: LoopStep): Encoded {
  const results = simplified([...carried.values(), ...outputs.values()]);
  const nodes = ancestry(results);
  const state = Array.from(
    carried,
    ([name, { graph, shape, dtype }]) => graph.input(name, shape, dtype as 'float32').node,
  );
  const slices = sliced.map(({ node }) => node).filter((node) => nodes.includes(node));
  if (slices.length === 0) throw misfit('a loop needs an input that is sliced, to count its steps by. Use one.');

  const outer = new Writer();
  const body = new Writer(outer);
  const nameOf = (node: Node): string => (node.op === 'Input' ? node.params.name : '');
  const stepInputs = [...state, ...slices].map((node) => port(nameOf(node), body.bind(node, body.freshName()), node));
  const scanInputs = [...state, ...slices].map((node, i) =>
    port(nameOf(node), outer.freshName(), node, ...(i < state.length ? [] : ['steps'])),
  );
  const inputs = [...scanInputs];
  const varying = new Set([...state, ...slices]);
  for (const node of nodes.filter((candidate) => !varying.has(candidate))) {
    if (node.inputs.some((input) => varying.has(input))) varying.add(node);
    const writer = varying.has(node) ? body : outer;
    if (node.op === 'Input') inputs.push(port(node.params.name, outer.bind(node, outer.freshName()), node));
    else writer.bind(node, lower(node, writer, { standard: false }));
  }

  const names = [...carried.keys(), ...outputs.keys()];
  const stepOutputs = results.map((node, i) => port(names[i]!, body.freshName(), node));
  const scanOutputs = results.map((node, i) =>
    port(names[i]!, outer.freshName(), node, ...(i < state.length ? [] : ['steps'])),
  );
  body.publish(
    results.map((node) => body.nameOf(node)),
    stepOutputs.map(({ wire }) => wire),
  );
  outer.nodes.push({
    opType: 'Scan',
    input: scanInputs.map(({ wire }) => wire),
    output: scanOutputs.map(({ wire }) => wire),
    attribute: [
      ...attributeProtos({ num_scan_inputs: slices.length }),
      graphAttribute('body', graphProto('step', body, stepInputs, stepOutputs)),
    ],
  });
  return {
    bytes: encodeModel(graphProto('entente', outer, inputs, scanOutputs), { standard: false }),
    inputs,
    outputs: scanOutputs,
  };
}
