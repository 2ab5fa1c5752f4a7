import { sameShape, type Shape } from '#core';
import { invalidJob } from '../errors.js';
import { elementwise, Value, type Operand, type Values } from './graph.js';
import { invert, pick } from './layout.js';
import type { ElementType, Node, OpParams } from './node.js';
import { showShape, workingAxis } from './shapes.js';

/** Joins values along an axis that they have. */
export function concat(values: readonly Value[], axis: number): Value {
  const [first] = values;
  if (!first) throw invalidJob('there is nothing to join. Give at least one value.');
  if (values.length === 1) return first;
  const { graph, layout } = first;
  const position = workingAxis(first.shape, axis);
  const rest = (value: Value): Shape => value.shape.toSpliced(position, 1, 0);
  const odd = values.find((value) => !sameShape(rest(value), rest(first)));
  if (odd) {
    const shapes = `${showShape(first.shape)} and ${showShape(odd.shape)}`;
    throw invalidJob(`${shapes} cannot be joined along axis ${axis}. Make their other lengths equal.`);
  }
  const shape = first.shape.with(
    position,
    values.reduce((total, value) => total + value.shape[position]!, 0),
  );
  const inputs = values.map((value) => first.operand(value).stored(layout));
  const node = graph.node('Concat', { axis: layout[position]! }, inputs, { shape: pick(shape, invert(layout)) });
  return new Value(graph, node, layout);
}

/** Joins values along a new axis. */
export function stack(values: readonly Value[], axis: number): Value {
  return concat(
    values.map((value) => value.unsqueeze(axis)),
    axis,
  );
}

/** `whenTrue` where `condition` is not 0, otherwise `whenFalse`. Multiplying by the condition is faster. */
export function where(condition: Value, whenTrue: Operand, whenFalse: Operand): Value {
  const branches = [whenTrue, whenFalse].map((branch) => condition.operand(branch));
  return elementwise('Where', [condition.apply('Cast', {}, condition.shape, 'bool'), ...branches], branches[0]!.dtype);
}

/**
 * `result`, with a gradient of your own in place of the derived one. Each pair holds a value that the result depends
 * on, and a function from the result's gradient to that value's.
 */
export function withGradient(result: Value, rules: readonly (readonly [Value, (gradient: Value) => Value])[]): Value {
  const { graph, layout } = result;
  const backward = rules.map(([operand, rule]) => (gradient: Node): Node => {
    const given = rule(new Value(graph, gradient, layout));
    if (sameShape(given.shape, operand.shape)) return given.stored(operand.layout);
    throw invalidJob(
      `a gradient is ${showShape(given.shape)}, but its value is ${showShape(operand.shape)}. Make them equal.`,
    );
  });
  const inputs = [result.node, ...rules.map(([operand]) => result.operand(operand).node)];
  return new Value(graph, graph.node('Custom', { backward }, inputs, result.node), layout);
}

/** The same names, each with a new value. */
export function mapValues(values: Values, change: (value: Value, name: string) => Value): Values {
  return new Map(Array.from(values, ([name, value]) => [name, change(value, name)]));
}

/** One of the runtime's own kernels, on row-major inputs. */
export function kernel(
  params: OpParams['Kernel'],
  inputs: readonly [Value, ...Value[]],
  result: { readonly shape: Shape; readonly dtype?: ElementType },
): Value {
  const { graph } = inputs[0];
  return new Value(
    graph,
    graph.node(
      'Kernel',
      params,
      inputs.map((input) => input.stored()),
      result,
    ),
  );
}
