import { MessageChannel, type MessagePort } from 'node:worker_threads';
import type * as ort from 'onnxruntime-node';
import type { Tensor, Tensors } from '#core';
import type { Encoded } from '../onnx/encode.js';

/** One piece of work for a compute thread. Its parts happen in this order. Tensors stay there on named shelves. */
export interface Errand {
  /** Programs to free. */
  readonly unload?: readonly number[];
  readonly load?: { readonly program: number; readonly encoded: Encoded };
  readonly put?: { readonly shelf: string; readonly tensors: Tensors };
  readonly run?: {
    readonly program: number;
    /** Each input comes from the first of these shelves that has it. */
    readonly from: readonly string[];
    /** Where the outputs go that are not `returned`. */
    readonly into: string;
    readonly returned: readonly string[];
  };
  /** Returns copies of these tensors. */
  readonly fetch?: { readonly shelf: string; readonly names: readonly string[] };
  /** Shelves to empty, or all. */
  readonly clear?: readonly string[] | 'all';
}

/** What an errand gave, and when it ran, as `clock` tells the time. */
export interface StageResult {
  readonly tensors: Tensors;
  readonly began: number;
  readonly ended: number;
}

export type ThreadReply = StageResult | { readonly failure: string };

export interface ThreadData {
  readonly options: ort.InferenceSession.SessionOptions;
  /** Its one number is set once the thread is to skip what it has yet to do. */
  readonly closing: Int32Array;
}

/** Milliseconds since 1970, fine enough to time a pass, and the same in every thread. */
export function clock(): number {
  return performance.timeOrigin + performance.now();
}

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
