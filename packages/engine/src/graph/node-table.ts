import { createHash } from 'node:crypto';
import type { Shape } from '#core';
import type { ElementType, Node, Op, OpParams } from './node.js';

const NEVER_SHARED: ReadonlySet<Op> = new Set(['Mark', 'Custom', 'Shortcut']);

export interface NodeResult {
  readonly shape: Shape;
  /** That of the first input by default. */
  readonly dtype?: ElementType;
}

/** A graph's nodes, in which no two compute the same. */
export class NodeTable {
  readonly #nodes = new Map<string, Node>();

  add<O extends Op>(op: O, params: OpParams[O], inputs: readonly Node[], result: NodeResult): Node {
    const id = this.#nodes.size;
    const { shape, dtype = inputs[0]!.dtype } = result;
    const key = NEVER_SHARED.has(op)
      ? String(id)
      : `${op} ${inputs.map((input) => input.id).join()} ${shape.join()} ${dtype} ${JSON.stringify(params, keyPart)}`;
    const node = this.#nodes.get(key) ?? ({ id, op, params, inputs, shape, dtype } as Node);
    this.#nodes.set(key, node);
    return node;
  }
}

function keyPart(_: string, item: unknown): unknown {
  if (typeof item === 'number') return String(item);
  if (!ArrayBuffer.isView(item)) return item;
  return createHash('sha256')
    .update(new Uint8Array(item.buffer, item.byteOffset, item.byteLength))
    .digest('base64');
}
