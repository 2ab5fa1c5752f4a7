import { sizeOf } from '#core';
import { invalidJob } from '../errors.js';
import { isAscending } from './layout.js';
import type { Node } from './node.js';
import { broadcast, holdsRows, mixesRows, range, showShape } from './shapes.js';
import { Value } from './value.js';

/** A matrix as the runtime takes it: transposed by a flag, not by moving its numbers. */
interface Factor {
  readonly node: Node;
  readonly transposed: boolean;
}

function factorOf(value: Value): Factor {
  const swapped = value.transpose();
  const transposed = !isAscending(value.layout) && isAscending(swapped.layout);
  return { node: (transposed ? swapped : value).stored(), transposed };
}

/** The product, stored row-major. */
export function product(left: Value, right: Value): Value {
  const [a, b] = [factorOf(left), factorOf(right)];
  const shape = [
    ...broadcast(left.shape.slice(0, -2), right.shape.slice(0, -2)),
    left.shape.at(-2)!,
    right.shape.at(-1)!,
  ];
  const flags = { transA: a.transposed, transB: b.transposed };
  const { graph } = left;
  return new Value(
    graph,
    shape.length === 2
      ? graph.node('Gemm', { ...flags, alpha: 1, beta: 1 }, [a.node, b.node], { shape })
      : graph.node('MatMul', flags, [a.node, b.node], { shape }),
  );
}

/** The product, stored whichever way round is faster. */
export function multiply(left: Value, right: Value): Value {
  const shapes = `${showShape(left.shape)} by ${showShape(right.shape)}`;
  if (left.shape.length < 2 || right.shape.length < 2 || left.shape.at(-1) !== right.shape.at(-2)) {
    throw invalidJob(`cannot multiply ${shapes}. Give matrices whose inner lengths are equal.`);
  }
  if (holdsRows(left.shape.at(-1)!)) throw mixesRows(`multiplying ${shapes}`);
  if (right.shape.length > 2) return product(left, right);
  if (left.shape.length > 2) {
    // One tall matrix is faster than many short ones. The leading axes are joined in the order they are stored in.
    const leading = range(left.shape.length - 1).sort((a, b) => left.layout[a]! - left.layout[b]!);
    const ordered = left.permute([...leading, -1]);
    const joined = multiply(ordered.reshape([sizeOf(ordered.shape.slice(0, -1)), -1]), right);
    return joined
      .reshape(ordered.shape.with(-1, right.shape[1]!))
      .permute([...leading.map((_, axis) => leading.indexOf(axis)), -1]);
  }
  // A value with its rows last stays so, and the product then needs no transposing at all.
  const turned = factorOf(left).transposed && factorOf(right).transposed;
  return turned ? product(right.transpose(), left.transpose()).transpose() : product(left, right);
}
