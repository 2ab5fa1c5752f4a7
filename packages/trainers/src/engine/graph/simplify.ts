import { sameShape } from '#core';
import type { Graph } from './graph.js';
import { ancestry, isAlias, scalarOf, type Node, type Op } from './node.js';
import { broadcast } from './shapes.js';
import { Value } from './value.js';

/** Gives a cheaper node with the same result, or nothing. `isSole` says whether an input has no other use. */
export type Rewrite = (node: Node, graph: Graph, isSole: (input: Node) => boolean) => Node | undefined;

/** Rebuilds what `outputs` need, applying each rewrite wherever it fits. Gradients have been taken by now. */
export function rewrite(graph: Graph, outputs: readonly Node[], rewrites: readonly Rewrite[]): Node[] {
  const inputsOf = (node: Node): readonly Node[] => (isAlias(node) ? node.inputs.slice(0, 1) : node.inputs);
  const nodes = ancestry(outputs, inputsOf);
  const uses = new Map<Node, number>();
  for (const used of [...outputs, ...nodes.flatMap(inputsOf)]) uses.set(used, (uses.get(used) ?? 0) + 1);

  const replacements = new Map<Node, Node>();
  const shared = new Set<Node>();
  const improve = (node: Node): Node => {
    for (const attempt of rewrites) {
      const better = attempt(node, graph, (input) => !shared.has(input));
      if (better) return improve(better);
    }
    return node;
  };
  for (const node of nodes) {
    const inputs = inputsOf(node).map((input) => replacements.get(input)!);
    const replacement = isAlias(node) ? inputs[0]! : improve(withInputs(graph, node, inputs));
    replacements.set(node, replacement);
    if (uses.get(node)! > 1) shared.add(replacement);
  }
  return outputs.map((output) => replacements.get(output)!);
}

export function withInputs(graph: Graph, node: Node, inputs: readonly Node[]): Node {
  return inputs.every((input, i) => input === node.inputs[i]) ? node : graph.node(node.op, node.params, inputs, node);
}

const BROADCASTING: ReadonlySet<Op> = new Set(['Add', 'Sub', 'Mul', 'Div', 'Pow', 'Max', 'Min', 'Greater', 'Equal']);

const joinReshapes: Rewrite = (node, graph) => {
  const [input] = node.inputs;
  return node.op === 'Reshape' && input?.op === 'Reshape' ? graph.reshaped(input.inputs[0]!, node.shape) : undefined;
};

/** What the node repeats or gives leading axes to, if it does no more than broadcasting would. */
function beforeBroadcast(node: Node): Node {
  const [input] = node.inputs;
  if (node.op === 'Expand') return beforeBroadcast(input!);
  if (node.op !== 'Reshape' || input!.shape.length > node.shape.length) return node;
  return sameShape(node.shape.slice(node.shape.length - input!.shape.length), input!.shape)
    ? beforeBroadcast(input!)
    : node;
}

/** Does element-wise work on the few numbers before they are repeated. */
const broadcastLast: Rewrite = (node, graph) => {
  if (!BROADCASTING.has(node.op) && node.op !== 'Neg') return undefined;
  const inputs = node.inputs.map(beforeBroadcast);
  if (inputs.every((input, i) => input === node.inputs[i])) return undefined;
  const shape = broadcast(...inputs.map((input) => input.shape));
  const small = graph.node(node.op, node.params, inputs, { shape, dtype: node.dtype });
  return sameShape(shape, node.shape)
    ? small
    : graph.node('Expand', {}, [foldScalars(small, graph, () => false) ?? small], node);
};

const SCALAR_OPS: Partial<Record<Op, (a: number, b: number) => number>> = {
  Neg: (a) => -a,
  Add: (a, b) => a + b,
  Sub: (a, b) => a - b,
  Mul: (a, b) => a * b,
  Div: (a, b) => a / b,
};

const foldScalars: Rewrite = (node, graph) => {
  const numbers = node.inputs.map(scalarOf);
  const compute = SCALAR_OPS[node.op];
  if (!compute || node.dtype !== 'float32' || node.shape.length > 0 || numbers.includes(undefined)) return undefined;
  return graph.constant(compute(numbers[0]!, numbers[1]!)).node;
};

/** A node as some other node times a constant. */
export function scaled(node: Node): { readonly base: Node; readonly factor: number } {
  if (node.op === 'Neg') return { base: node.inputs[0]!, factor: -1 };
  for (const side of node.op === 'Mul' ? [0, 1] : []) {
    const [factor, base] = [scalarOf(node.inputs[side]!), node.inputs[1 - side]!];
    if (factor !== undefined && sameShape(base.shape, node.shape)) return { base, factor };
  }
  return { base: node, factor: 1 };
}

const dropTimesOne: Rewrite = (node) => {
  const { base, factor } = scaled(node);
  return factor === 1 && base !== node ? base : undefined;
};

/** An Expand that repeats nothing. */
const dropIdleExpand: Rewrite = (node, graph) =>
  node.op === 'Expand' &&
  sameShape(
    node.inputs[0]!.shape.filter((n) => n !== 1),
    node.shape.filter((n) => n !== 1),
  )
    ? graph.reshaped(node.inputs[0]!, node.shape)
    : undefined;

/** The fill becomes a last slice, which all takes from the same value share. */
const fillByPadding: Rewrite = (node, graph) => {
  if (node.op !== 'Take' || !node.params.positions.includes(-1)) return undefined;
  const { axis, fill, positions } = node.params;
  const length = node.inputs[0]!.shape[axis]!;
  const padded = new Value(graph, node.inputs[0]!).pad(axis, 0, 1, fill).node;
  return graph.node(
    'Take',
    { ...node.params, positions: positions.map((position) => (position < 0 ? length : position)) },
    [padded],
    node,
  );
};

const scaleInGemm: Rewrite = (node, graph) => {
  if (node.op !== 'Gemm') return undefined;
  const [a, b] = [scaled(node.inputs[0]!), scaled(node.inputs[1]!)];
  if (a.factor === 1 && b.factor === 1) return undefined;
  const params = { ...node.params, alpha: node.params.alpha * a.factor * b.factor };
  return graph.node('Gemm', params, [a.base, b.base, ...node.inputs.slice(2)], node);
};

/** A bias, a momentum term or another product goes into the product's own sum. */
const addInGemm: Rewrite = (node, graph, isSole) => {
  for (const side of node.op === 'Add' ? [1, 0] : []) {
    const gemm = node.inputs[side]!;
    if (gemm.op !== 'Gemm' || gemm.inputs.length > 2 || !isSole(gemm) || !sameShape(gemm.shape, node.shape)) continue;
    const { base, factor } = scaled(node.inputs[1 - side]!);
    return graph.node('Gemm', { ...gemm.params, beta: factor }, [...gemm.inputs, base], node);
  }
  return undefined;
};

/** The same results from fewer nodes, all of which ONNX has. */
export function simplify(graph: Graph, outputs: readonly Node[]): Node[] {
  const tidy = rewrite(graph, outputs, [
    joinReshapes,
    broadcastLast,
    foldScalars,
    dropTimesOne,
    dropIdleExpand,
    fillByPadding,
    scaleInGemm,
  ]);
  return rewrite(graph, tidy, [addInGemm]);
}
