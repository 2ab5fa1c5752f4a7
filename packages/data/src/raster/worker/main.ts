import { on } from 'node:events';
import { parentPort } from 'node:worker_threads';
import type { Scene, Window } from '../layout.js';
import { readStatistics, type AreaStatistics, type StatisticsRequest } from './statistics.js';
import { FileFault, Windows, type Pixels } from './windows.js';

// The thread that reads and decodes scenes while the main one trains. It answers in the order in which it is asked.

export type ReaderRequest =
  | { readonly ask: 'open'; readonly scenes: readonly Scene[]; readonly cacheBytes: number }
  | ({ readonly ask: 'statistics' } & StatisticsRequest)
  | { readonly ask: 'window'; readonly scene: number; readonly window: Window; readonly bottom?: number | undefined }
  | { readonly ask: 'close' };

export interface ReaderResults {
  open: undefined;
  statistics: AreaStatistics;
  window: Pixels;
  close: undefined;
}

export interface Fault {
  readonly message: string;
  readonly path?: string | undefined;
  /** The operating system's. */
  readonly code?: string | undefined;
}

export type Reply = { readonly answer: ReaderResults[keyof ReaderResults] } | { readonly fault: Fault };

const readers = new Map<number, { readonly scenes: readonly Scene[]; readonly windows: Windows }>();

async function answer(reader: number, request: ReaderRequest): Promise<ReaderResults[keyof ReaderResults]> {
  if (request.ask === 'open') {
    readers.set(reader, { scenes: request.scenes, windows: new Windows(request.cacheBytes) });
    return undefined;
  }
  const { scenes, windows } = readers.get(reader)!;
  switch (request.ask) {
    case 'statistics':
      // Data that is only being checked should not go on holding memory.
      return readStatistics(windows, scenes[request.area.scene]!, request).finally(() => windows.forget());
    case 'window':
      return windows.read(scenes[request.scene]!, request.window, request.bottom);
    case 'close':
      windows.close();
      readers.delete(reader);
      return undefined;
  }
}

function faultOf(error: unknown): Fault {
  if (!(error instanceof FileFault)) return { message: error instanceof Error ? String(error.stack) : String(error) };
  const { syscall, code } = error.cause as NodeJS.ErrnoException;
  return { message: error.message, path: error.path, code: syscall && code };
}

function buffersOf(found: ReaderResults[keyof ReaderResults]): ArrayBuffer[] {
  if (typeof found !== 'object' || !('bands' in found)) return [];
  return [found.bands.buffer, ...(found.labels ? [found.labels.buffer] : [])];
}

const port = parentPort!;
for await (const [{ reader, request }] of on(port, 'message') as AsyncIterable<
  [{ reader: number; request: ReaderRequest }]
>) {
  await answer(reader, request).then(
    (found) => port.postMessage({ answer: found } satisfies Reply, buffersOf(found)),
    (error: unknown) => port.postMessage({ fault: faultOf(error) } satisfies Reply),
  );
}
