import type { DataType } from '#core';
import type { Graph } from '../graph/graph.js';
import type { Node } from '../graph/node.js';
import { rewrite } from '../graph/rewrite.js';
import { misfit } from '../graph/shapes.js';
import type { Value, Values } from '../graph/value.js';
import { graphProto, port, schedule, storedNodes, type Encoded, type Port } from './encode.js';
import { lower } from './lower.js';
import { attributeProtos, encodeModel, graphAttribute } from './proto.js';
import { stacked, stackedShape, stagesOf } from './stages.js';
import { tune } from './tune.js';
import { Writer } from './writer.js';

/** One step of a loop, which a program repeats many times in one call. */
export interface LoopStep {
  /** For each input that the step changes, by name, its next value. The last ones come out under the same names. */
  readonly carried: Values;
  /** The inputs that are fed one slice for each step, stacked along a new first axis. */
  readonly sliced: readonly Value[];
  /** What comes out for each step, stacked along a new first axis. */
  readonly outputs: Values;
}

/** A graph that repeats a step inside one Scan. */
export function encodeLoop(step: LoopStep, target: { onCpu: boolean }): Encoded {
  const { graph, given, state, kept, reported } = prepare(step, target);
  const nodes = schedule([...kept, ...reported]);
  const sliced = step.sliced.map(({ node }) => node).filter((node) => nodes.includes(node));
  if (sliced.length === 0) throw misfit('a loop needs an input that is sliced, to count its steps by. Use one.');
  const stages = stagesOf(nodes, { state, kept, sliced });
  const at =
    (...wanted: string[]) =>
    (node: Node) =>
      wanted.includes(stages.get(node)!);
  const inputsOf = (stage: string): Node[] => nodes.filter(at(stage)).flatMap((node) => node.inputs);
  const entering = [...new Set([...inputsOf('step'), ...kept].filter(at('before')))];
  if (entering.length === 0) entering.push(sliced[0]!);
  const leaving = [...new Set([...inputsOf('after').filter(at('step')), ...reported.filter(at('step', 'once'))])];

  if (kept.length + leaving.length === 0) leaving.push(entering[0]!);

  const outer = new Outer();
  const stacks = new Map(sliced.map((node) => [node, placeholder(graph, nameOf(node), node, stackedShape(node))]));
  const stackAll = (stage: string): void => {
    for (const node of nodes.filter(at(stage)).filter((candidate) => !stacks.has(candidate))) {
      stacks.set(
        node,
        stacked(graph, node, (input) => (at('once')(input) ? undefined : stacks.get(input))),
      );
    }
  };
  stackAll('before');
  const scanInputs = [
    ...given.map((node, i) => graph.reshaped(node, state[i]!.shape)),
    ...entering.map((node) => stacks.get(node)!),
  ];
  outer.write([...nodes.filter(at('once')), ...stacks.values(), ...scanInputs]);

  const body = new Writer(outer.writer);
  const stepInputs = [...state, ...entering].map((node) => port('', body.bind(node, body.freshName()), node));
  for (const node of nodes.filter(at('step')))
    if (node.op !== 'Input') body.bind(node, lower(node, body, { standard: false }));
  const stepOutputs = [...kept, ...leaving].map((node) => port('', body.freshName(), node));
  body.publish(
    [...kept, ...leaving],
    stepOutputs.map(({ wire }) => wire),
  );

  const last = kept.map((node, i) => placeholder(graph, `last ${i}`, node));
  for (const [i, node] of leaving.entries()) stacks.set(node, placeholder(graph, `all ${i}`, node, stackedShape(node)));
  outer.writer.nodes.push({
    opType: 'Scan',
    input: scanInputs.map((node) => outer.writer.nameOf(node)),
    output: [...last, ...leaving.map((node) => stacks.get(node)!)].map((node) =>
      outer.writer.bind(node, outer.writer.freshName()),
    ),
    attribute: [
      ...attributeProtos({ num_scan_inputs: entering.length }),
      graphAttribute('body', graphProto(body, stepInputs, stepOutputs)),
    ],
  });
  stackAll('after');
  const results = [
    ...last.map((node, i) => graph.reshaped(node, given[i]!.shape)),
    ...reported.map((node) => stacks.get(node)!),
  ];
  return outer.finish([...step.carried.keys(), ...step.outputs.keys()], results);
}

/** Simplifies the step. Inside it a vector of the state is a matrix of one row, so that a product can update it. */
function prepare({ carried, outputs }: LoopStep, target: { onCpu: boolean }) {
  const { graph, nodes } = storedNodes([...carried.values(), ...outputs.values()]);
  const given = Array.from(carried, ([name, { shape, dtype }]) => graph.input(name, shape, dtype as DataType).node);
  const state = given.map((node) =>
    node.shape.length === 1 ? placeholder(graph, `${nameOf(node)} as a row`, node, [1, ...node.shape]) : node,
  );
  const views = new Map(
    given.flatMap((node, i) => (node === state[i] ? [] : [[node, graph.reshaped(state[i]!, node.shape)] as const])),
  );
  const shaped = nodes.map((node, i) => graph.reshaped(node, (state[i] ?? node).shape));
  const results = tune(graph, rewrite(graph, shaped, [(node) => views.get(node)]), target);
  return { graph, given, state, kept: results.slice(0, state.length), reported: results.slice(state.length) };
}

function nameOf(node: Node): string {
  return node.op === 'Input' ? node.params.name : '';
}

function placeholder(graph: Graph, name: string, like: Node, shape = like.shape): Node {
  return graph.node('Input', { name }, [], { shape, dtype: like.dtype });
}

/** The graph around the Scan. */
class Outer {
  readonly writer = new Writer();
  readonly #inputs: Port[] = [];

  write(roots: readonly Node[]): void {
    const { writer } = this;
    for (const node of schedule(roots).filter((candidate) => !writer.has(candidate))) {
      if (node.op === 'Input') this.#inputs.push(port(node.params.name, writer.bind(node, writer.freshName()), node));
      else writer.bind(node, lower(node, writer, { standard: false }));
    }
  }

  finish(names: readonly string[], results: readonly Node[]): Encoded {
    this.write(results);
    const outputs = results.map((node, i) => port(names[i]!, this.writer.freshName(), node));
    this.writer.publish(
      results,
      outputs.map(({ wire }) => wire),
    );
    return {
      bytes: encodeModel(graphProto(this.writer, this.#inputs, outputs), { standard: false }),
      inputs: this.#inputs,
      outputs,
    };
  }
}
