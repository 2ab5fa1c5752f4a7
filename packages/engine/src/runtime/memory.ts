import { MessageChannel, type MessagePort } from 'node:worker_threads';
import type { Tensor } from '#core';

export function buffersOf(tensors: Iterable<{ readonly data: ArrayBufferView }>): ArrayBuffer[] {
  return Array.from(tensors, ({ data }) => data.buffer as ArrayBuffer);
}

let nowhere: MessagePort | undefined;

/**
 * Frees memory now, by sending it to a closed port. The next pass then finds it again while it is in the cache, and V8
 * does not start a full collection for every few megabytes. Each tensor must have its memory to itself.
 */
export function free(tensors: Iterable<{ readonly data: ArrayBufferView }>): void {
  if (!nowhere) (nowhere = new MessageChannel().port1).close();
  nowhere.postMessage(undefined, buffersOf(tensors));
}

/** A copy whose memory is its own, so that it can be moved to another thread. */
export function copyOf(tensor: Tensor): Tensor {
  // A Buffer's own `slice` would give a view.
  const data = tensor.dtype === 'uint8' ? new Uint8Array(tensor.data) : tensor.data.slice();
  return { ...tensor, data } as Tensor;
}
