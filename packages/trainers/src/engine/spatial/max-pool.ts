import { kernel } from '../graph/functions.js';
import type { Node } from '../graph/node.js';
import { holdsRows } from '../graph/shapes.js';
import { Value } from '../graph/value.js';
import { paddingAfter, positionsOf, rowsFirst, rowsLast, type Sweep } from './window.js';

/** The largest value in each window. On a tie the gradient goes to the first, as in PyTorch. */
export function maxPool(x: Value, sweeps: readonly Sweep[]): Value {
  if (holdsRows(x.shape[0]!)) return standardMaxPool(x, sweeps);
  const skipped: Node[] = [x.node];
  while (skipped.at(-1)!.op === 'Mark') skipped.push(skipped.at(-1)!.inputs[0]!);
  const { op, inputs } = skipped.at(-1)!;
  const plain = pooled(x, sweeps);
  if (op !== 'Relu') return plain;
  // ReLU commutes with the maximum, and has fewer numbers to work on after it.
  const fast = pooled(new Value(x.graph, inputs[0]!, x.layout), sweeps).relu();
  return new Value(
    x.graph,
    x.graph.node('Shortcut', { skipped }, [fast.node, plain.stored(fast.layout)], fast.node),
    fast.layout,
  );
}

function pooled(x: Value, sweeps: readonly Sweep[]): Value {
  const source = rowsLast(x);
  const taps = positionsOf(sweeps);
  const stops = taps[0]!.length;
  const all = source.take(
    1,
    taps.flatMap((positions) => [...positions]),
    -Infinity,
  );
  const largest = taps.map((_, i) => all.slice(1, i * stops, (i + 1) * stops)).reduce((a, b) => a.maximum(b));
  return rowsFirst(
    largest,
    sweeps.map((axis) => axis.stops),
  );
}

function standardMaxPool(x: Value, sweeps: readonly Sweep[]): Value {
  // The runtime refuses padding as long as the kernel, which dilation with ceil_mode can need at the end.
  const inside = sweeps.map((axis) => (paddingAfter(axis) < axis.taps ? paddingAfter(axis) : 0));
  const padded = sweeps.reduce((value, axis, i) => value.pad(i + 2, 0, paddingAfter(axis) - inside[i]!, -Infinity), x);
  const attributes = {
    kernel_shape: sweeps.map((axis) => axis.taps),
    strides: sweeps.map((axis) => axis.stride),
    dilations: sweeps.map((axis) => axis.dilation),
    pads: [...sweeps.map((axis) => axis.before), ...inside],
  };
  return kernel({ type: 'MaxPool', attributes }, [padded], {
    shape: [...x.shape.slice(0, 2), ...sweeps.map((axis) => axis.stops)],
  });
}
