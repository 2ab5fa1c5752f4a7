import { sizeOf } from '#core';
import { kernel } from '../graph/functions.js';
import { Value, type Graph } from '../graph/graph.js';
import { isElementwise, type Node } from '../graph/node.js';
import { ANY_ROWS, withRank } from '../graph/shapes.js';

/**
 * Where a node of a loop is computed: `once` if it is the same in every step; `before` or `after` the loop, for all
 * steps together, if it is small and stands apart from the state; otherwise in each `step`.
 */
export type Phase = 'once' | 'before' | 'step' | 'after';

const SMALL = 2 ** 12;

function isSmall(node: Node): boolean {
  return [node, ...node.inputs].every(({ shape }) => sizeOf(shape) <= SMALL);
}

/** Whether `stacked` can do it, with the same bits however many steps there are. */
function isStackable(node: Node): boolean {
  const exact = ['Neg', 'Add', 'Sub', 'Mul', 'Div', 'Greater', 'Equal', 'Cast', 'Reshape'].includes(node.op);
  return isSmall(node) && (exact || (node.op === 'ReduceSum' && node.params.axes.length === 1));
}

/** `nodes` lists inputs first. `kept` are the next values of the `state`. */
export function phasesOf(
  nodes: readonly Node[],
  o: Record<'state' | 'kept' | 'sliced', readonly Node[]>,
): Map<Node, Phase> {
  const phases = new Map<Node, Phase>([
    ...o.state.map((node) => [node, 'step'] as const),
    ...o.sliced.map((node) => [node, 'before'] as const),
  ]);
  for (const node of nodes.filter((candidate) => !phases.has(candidate))) {
    const varying = node.inputs.map((input) => phases.get(input)).filter((phase) => phase !== 'once');
    const early = isStackable(node) && varying.every((phase) => phase === 'before');
    phases.set(node, varying.length === 0 ? 'once' : early ? 'before' : 'step');
  }
  const neededInStep = new Set(o.kept);
  for (const node of nodes.toReversed().filter((candidate) => phases.get(candidate) === 'step')) {
    if (isStackable(node) && !neededInStep.has(node)) phases.set(node, 'after');
    else for (const input of node.inputs) neededInStep.add(input);
  }
  return phases;
}

/** The shape of a node's values in all steps. The open axis counts them. */
export function stackedShape(node: Node): number[] {
  return [ANY_ROWS, ...node.shape];
}

/** A node's op for all steps at once. `stackOf` gives the values in all steps of an input that varies. */
export function stacked(graph: Graph, node: Node, stackOf: (input: Node) => Node | undefined): Node {
  const shape = stackedShape(node);
  if (isElementwise(node)) {
    const inputs = node.inputs.map((input) => {
      const all = stackOf(input);
      return all ? graph.reshaped(all, [ANY_ROWS, ...withRank(input.shape, node.shape.length)]) : input;
    });
    return graph.node(node.op, node.params, inputs, { shape, dtype: node.dtype });
  }
  const all = stackOf(node.inputs[0]!)!;
  if (node.op !== 'ReduceSum') return graph.reshaped(all, shape);
  // ReduceSum adds in an order that depends on where a step's numbers lie in memory. CumSum goes one by one.
  const axis = node.params.axes[0]! + 1;
  const sums = kernel(
    { type: 'CumSum', attributes: { reverse: 1 } },
    [new Value(graph, all), graph.scalar(axis, 'int64')],
    all,
  );
  return sums.slice(axis, 0, 1).node;
}
