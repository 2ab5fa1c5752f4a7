import { Worker } from 'node:worker_threads';
import { EntenteError, packagePath } from '#core';
import type { Values } from '../graph/value.js';
import { encodeGraph } from '../onnx/encode.js';
import { explained } from './program.js';
import type { Runtime } from './runtime.js';
import {
  buffersOf,
  free,
  type Errand,
  type StageResult,
  type ThreadData,
  type ThreadReply,
} from './thread-messages.js';

/**
 * glibc hands freed memory back to the kernel, which costs a page fault for every 4 kB of the next activation. It keeps
 * up to twice the largest block that it has ever freed, counting blocks of up to 32 MiB. This one is never touched.
 */
const LARGE_BLOCK_BYTES = 31 << 20;

/**
 * A thread that runs programs, one errand after the other, and keeps their tensors. A run blocks its thread, and this
 * one has nothing else to do, so the main thread goes on reading, sending and answering heartbeats.
 */
export class ComputeThread {
  readonly #worker: Worker;
  readonly #closing = new Int32Array(new SharedArrayBuffer(4));
  readonly #waiting: { resolve: (answer: StageResult) => void; reject: (error: Error) => void }[] = [];
  readonly #ended: Promise<void>;
  #fault: EntenteError | undefined;
  #programs = 0;

  constructor({ options }: Runtime) {
    free([{ data: new Uint8Array(LARGE_BLOCK_BYTES) }]);
    const entry = packagePath('dist/engine/src/runtime/thread-main.js');
    const workerData: ThreadData = { options, closing: this.#closing };
    this.#worker = new Worker(entry, { workerData, execArgv: [] });
    this.#worker.on('message', (reply: ThreadReply) => {
      const { resolve, reject } = this.#waiting.shift()!;
      if ('failure' in reply) reject(explained(reply.failure));
      else resolve(reply);
    });
    this.#worker.on('error', (error) => (this.#fault = explained(error)));
    this.#ended = new Promise((resolve) => {
      this.#worker.once('exit', () => {
        this.#fault ??= new EntenteError('stopped', 'The compute thread has been closed.');
        for (const { reject } of this.#waiting.splice(0)) reject(this.#fault);
        resolve();
      });
    });
  }

  /** The errand that compiles a program for these values, which later errands can run by its number. */
  loading(outputs: Values): NonNullable<Errand['load']> {
    return { program: this.#programs++, encoded: encodeGraph(outputs) };
  }

  /** The tensors that it puts are moved to the thread: each must have its memory to itself, and is empty afterwards. */
  send(errand: Errand): Promise<StageResult> {
    if (this.#fault) return Promise.reject(this.#fault);
    return new Promise((resolve, reject) => {
      this.#worker.postMessage(errand, buffersOf(errand.put?.tensors.values() ?? []));
      this.#waiting.push({ resolve, reject });
    });
  }

  /** Lets the run that is under way end, since stopping a thread inside the runtime would abort the process. */
  close(): Promise<void> {
    if (Atomics.exchange(this.#closing, 0, 1) === 0) this.#worker.postMessage('close');
    return this.#ended;
  }
}
