import { on } from 'node:events';
import { parentPort } from 'node:worker_threads';
import type { Scene, Window } from '../layout.js';
import { survey, type Survey, type SurveyRequest } from './survey.js';
import { FileFault, Windows, type Pixels } from './windows.js';

// The thread that reads and decodes scenes while the main one trains. It answers in the order in which it is asked.

export type Question =
  | { readonly ask: 'open'; readonly scenes: readonly Scene[]; readonly cacheBytes: number }
  | ({ readonly ask: 'survey' } & SurveyRequest)
  | { readonly ask: 'window'; readonly scene: number; readonly window: Window; readonly bottom?: number | undefined }
  | { readonly ask: 'close' };

export interface Answers {
  open: undefined;
  survey: Survey;
  window: Pixels;
  close: undefined;
}

export interface Fault {
  readonly message: string;
  readonly path?: string | undefined;
  /** The operating system's. */
  readonly code?: string | undefined;
}

export type Reply = { readonly answer: Answers[keyof Answers] } | { readonly fault: Fault };

const readers = new Map<number, { readonly scenes: readonly Scene[]; readonly windows: Windows }>();

async function answer(reader: number, question: Question): Promise<Answers[keyof Answers]> {
  if (question.ask === 'open') {
    readers.set(reader, { scenes: question.scenes, windows: new Windows(question.cacheBytes) });
    return undefined;
  }
  const { scenes, windows } = readers.get(reader)!;
  switch (question.ask) {
    case 'survey':
      // Data that is only being checked should not go on holding memory.
      return survey(windows, scenes[question.area.scene]!, question).finally(() => windows.forget());
    case 'window':
      return windows.read(scenes[question.scene]!, question.window, question.bottom);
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

function buffersOf(found: Answers[keyof Answers]): ArrayBuffer[] {
  if (typeof found !== 'object' || !('bands' in found)) return [];
  return [found.bands.buffer, ...(found.labels ? [found.labels.buffer] : [])];
}

const port = parentPort!;
for await (const [{ reader, question }] of on(port, 'message') as AsyncIterable<
  [{ reader: number; question: Question }]
>) {
  await answer(reader, question).then(
    (found) => port.postMessage({ answer: found } satisfies Reply, buffersOf(found)),
    (error: unknown) => port.postMessage({ fault: faultOf(error) } satisfies Reply),
  );
}
