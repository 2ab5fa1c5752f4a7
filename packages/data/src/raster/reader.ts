import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { Worker } from 'node:worker_threads';
import { EntenteError, fileError, packagePath, placed } from '#core';
import { damaged } from '../bytes.js';
import type { Scene } from './layout.js';
import type { ReaderResults, Fault, ReaderRequest, Reply } from './worker/main.js';

const WORKER = packagePath('dist/data/src/raster/worker/main.js');

/** The process's one decoding thread. It keeps the process alive only while a request is open. */
class Thread {
  // geotiff imports web-worker, which fails in any thread that has no workerData.
  readonly #worker = new Worker(WORKER, { execArgv: [], workerData: {} });
  readonly #waiting = new Map<number, (reply: Reply) => void>();
  #answered = 0;
  #failure: Reply | undefined;

  constructor() {
    this.#worker.on('message', (reply: Reply) => this.#settle(reply));
    this.#worker.on('error', (error: Error) => {
      this.#failure = { fault: { message: String(error.stack) } };
      while (this.#waiting.size > 0) this.#settle(this.#failure);
    });
  }

  ask(reader: number, request: ReaderRequest): Promise<Reply> {
    if (this.#failure) return Promise.resolve(this.#failure);
    return new Promise((resolve) => {
      if (this.#waiting.size === 0) this.#worker.ref();
      this.#waiting.set(this.#answered + this.#waiting.size, resolve);
      this.#worker.postMessage({ reader, request });
    });
  }

  #settle(reply: Reply): void {
    this.#waiting.get(this.#answered)?.(reply);
    this.#waiting.delete(this.#answered++);
    if (this.#waiting.size === 0) this.#worker.unref();
  }
}

let thread: Thread | undefined;
let readers = 0;

/** A data source is never closed, so its cache and temporary files go when it does. */
const abandoned = new FinalizationRegistry<number>((reader) => void thread?.ask(reader, { ask: 'close' }));

/** Reads some scenes in another thread, through a cache of their own. */
export class SceneReader {
  readonly #id = readers++;
  readonly #thread = (thread ??= new Thread());

  constructor(scenes: readonly Scene[], cacheBytes: number) {
    void this.#thread.ask(this.#id, { ask: 'open', scenes, cacheBytes });
    abandoned.register(this, this.#id);
  }

  /** The request is on its way when this returns. */
  async ask<Q extends ReaderRequest>(request: Q): Promise<ReaderResults[Q['ask']]> {
    const reply = await this.#thread.ask(this.#id, request);
    if ('fault' in reply) throw explained(reply.fault);
    return reply.answer as ReaderResults[Q['ask']];
  }
}

function explained({ message, path, code }: Fault): unknown {
  if (path === undefined) return new Error(`The thread that decodes scenes failed: ${message}`);
  if (code === undefined) return placed(path, damaged('GeoTIFF', new Error(message)));
  if (code === 'ENOSPC' || message.includes(join(tmpdir(), 'entente-'))) {
    const advice = 'Set TMPDIR to a folder with room, or tile the file: gdal_translate -co TILED=YES IN OUT.tif';
    return new EntenteError(
      'disk',
      `${path} has strips so large that it must be unpacked, but ${tmpdir()} cannot hold it (${code}). ${advice}`,
    );
  }
  return fileError('data', path, Object.assign(new Error(`${path}: ${message}`), { code }));
}
