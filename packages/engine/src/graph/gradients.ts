import { sameShape, sizeOf, type Shape } from '#core';
import { invalidJob } from '../errors.js';
import { DERIVATIVES, type Site } from './derivatives.js';
import { concat, mapValues } from './functions.js';
import { Value, type Values } from './graph.js';
import { invert } from './layout.js';
import { ancestry, type Node, type Op } from './node.js';
import { range, showShape, withRank } from './shapes.js';

/**
 * The gradient of `output` with respect to each of `targets`, as new values of the same graph. A target can be an
 * input or a layer's output. Unless `output` is one number, `upstream` gives the gradient that arrives at it.
 */
export function gradients(output: Value, targets: Values, upstream?: Value): Values {
  const wanted = new Set(Array.from(targets.values(), (target) => output.operand(target).node));
  const paths = pathsTo(output.node, wanted);
  const arriving = new Map([[output.node, [startingGradient(output, upstream)]]]);
  const found = new Map<Node, Value>();
  const view = (node: Node): Value => new Value(output.graph, node);

  for (const [node, indexes] of [...paths].reverse()) {
    const parts = arriving.get(node);
    if (!parts) continue;
    const g = addUp(parts);
    found.set(node, g);
    const inputs = node.inputs.map(view);
    for (const index of indexes) {
      const x = inputs[index]!;
      const part = derive(node.op, { g, y: view(node), x, index, inputs, params: node.params });
      if (part) arriving.set(x.node, [...(arriving.get(x.node) ?? []), unbroadcast(part, x.shape)]);
    }
  }
  return mapValues(
    targets,
    ({ node, layout, shape, graph }) => found.get(node)?.permute(layout) ?? graph.constant(0).expand(shape),
  );
}

function derive<O extends Op>(op: O, site: Site<O>): Value | undefined {
  return DERIVATIVES[op](site);
}

function startingGradient(output: Value, upstream: Value | undefined): Value {
  if (upstream ? !sameShape(upstream.shape, output.shape) : sizeOf(output.shape) !== 1) {
    throw invalidJob(
      `the gradient of ${showShape(output.shape)} needs an upstream gradient of that shape. Give one, or sum first.`,
    );
  }
  return output
    .operand(upstream ?? 1)
    .reshape(output.shape)
    .permute(invert(output.layout))
    .laidOut();
}

/** The nodes between the targets and the output, inputs first, each with the inputs that lead on to a target. */
function pathsTo(output: Node, targets: ReadonlySet<Node>): Map<Node, number[]> {
  const followed = (node: Node): number[] => {
    if (node.op === 'Shortcut') return [node.params.skipped.some((skipped) => targets.has(skipped)) ? 1 : 0];
    const floats = range(node.inputs.length).filter((index) => node.inputs[index]!.dtype.startsWith('float'));
    return node.op === 'Custom' ? floats.filter((index) => index > 0) : floats;
  };
  const paths = new Map<Node, number[]>();
  for (const node of ancestry([output])) {
    const indexes = followed(node).filter((index) => paths.has(node.inputs[index]!));
    if (indexes.length > 0 || targets.has(node)) paths.set(node, indexes);
  }
  return paths;
}

function unbroadcast(gradient: Value, shape: Shape): Value {
  const ranked = withRank(shape, gradient.shape.length);
  return gradient
    .sum(
      range(ranked.length).filter((axis) => ranked[axis] === 1),
      true,
    )
    .reshape(shape);
}

function addUp(parts: readonly Value[]): Value {
  return joinSlices(parts) ?? parts.reduce((total, part) => total.add(part));
}

/** The gradients of slices that tile an axis are joined. Padding and adding them would take quadratic time. */
function joinSlices(parts: readonly Value[]): Value | undefined {
  const pads = parts.flatMap(({ node, layout }) =>
    node.op === 'Pad' && node.params.fill === 0 && sameShape(layout, range(layout.length)) ? [node] : [],
  );
  if (pads.length < 2) return undefined;
  const { axis } = pads[0]!.params;
  const { graph, shape } = parts[0]!;
  const pieces: Value[] = [];
  const joined = new Set<Value>();
  let end = 0;
  for (const pad of pads.sort((a, b) => a.params.before - b.params.before)) {
    if (pad.params.axis !== axis || pad.params.before < end) continue;
    const piece = new Value(graph, pad.inputs[0]!);
    pieces.push(piece.pad(axis, pad.params.before - end, 0));
    joined.add(parts.find((part) => part.node === pad)!);
    end = pad.params.before + piece.shape[axis]!;
  }
  // `delete` lets a part that is listed twice count twice.
  const others = parts.filter((part) => !joined.delete(part));
  return others.reduce((total, part) => total.add(part), concat(pieces, axis).pad(axis, 0, shape[axis]! - end));
}
