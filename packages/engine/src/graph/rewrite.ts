import type { Graph } from './graph.js';
import { ancestry, isAlias, type Node } from './node.js';

/** Gives a cheaper node with the same result, or nothing. `isSole` says whether an input has no other use. */
export type Rewrite = (node: Node, graph: Graph, isSole: (input: Node) => boolean) => Node | undefined;

/** Rebuilds what `outputs` need, applying each rewrite wherever it fits. Gradients have been taken by now. */
export function rewrite(graph: Graph, outputs: readonly Node[], rewrites: readonly Rewrite[]): Node[] {
  const inputsOf = (node: Node): readonly Node[] => (isAlias(node) ? node.inputs.slice(0, 1) : node.inputs);
  const nodes = ancestry(outputs, inputsOf);
  const uses = new Map<Node, number>();
  for (const used of [...outputs, ...nodes.flatMap(inputsOf)]) uses.set(used, (uses.get(used) ?? 0) + 1);

  const best = new Map<Node, Node>();
  const shared = new Set<Node>();
  const improve = (node: Node): Node => {
    const known = best.get(node);
    if (known) return known;
    const inputs = inputsOf(node).map(improve);
    let result = isAlias(node) ? inputs[0]! : graph.node(node.op, node.params, inputs, node);
    for (const attempt of isAlias(node) ? [] : rewrites) {
      const better = attempt(result, graph, (input) => !shared.has(input));
      if (!better) continue;
      result = improve(better);
      break;
    }
    best.set(node, result).set(result, result);
    return result;
  };
  // In this order a node's inputs are already done, so the recursion stays shallow.
  for (const node of nodes) {
    const result = improve(node);
    if (uses.get(node)! > 1) shared.add(result);
  }
  return outputs.map(improve);
}
