import type { Tensor, Tensors } from '#core';
import type { RoundResult } from './updates/round-updates.js';
import type { UpdateReader } from './updates/update-layout.js';

/** Frozen tensors do not travel, so a strategy is shown them as they went out. */
export function readingFrozen(read: UpdateReader, frozen: ReadonlySet<string>, given: Tensors): UpdateReader {
  return (name, from = 0, to) => {
    if (!frozen.has(name)) return read(name, from, to);
    const { dtype, data } = given.get(name)!;
    const part = data.subarray(from, to);
    return { dtype, shape: [part.length], data: part } as Tensor;
  };
}

/** The updates, with the mean of each frozen tensor exactly its old value. */
export function keepingFrozen(updates: RoundResult, frozen: ReadonlySet<string>, old: Tensors): RoundResult {
  const { parties, rows, share, loss, measures } = updates;
  const copy = (tensor: Tensor): Tensor => ({ ...tensor, data: tensor.data.slice() }) as Tensor;
  return {
    parties,
    rows,
    share,
    loss,
    measures,
    mean: (name) => (frozen.has(name) ? Promise.resolve(copy(old.get(name)!)) : updates.mean(name)),
    sum: (name) => updates.sum(name),
    singles: () => updates.singles(),
  };
}
