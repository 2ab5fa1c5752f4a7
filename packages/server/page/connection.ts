import { useEffect, useState } from 'preact/hooks';
import { ask } from './session.js';
import type { Start, Update, View } from './view.js';

const RETRY_MS = 1500;
/** The server speaks at least every five seconds. */
const SILENCE_MS = 30_000;

/** `lost`: the server went without a word. `closed`: it sent its last state first. `report`: there never was one. */
export type Link = 'open' | 'lost' | 'closed' | 'report';

export type Opened = Extract<Start, { view: View }>;

export interface Connection {
  readonly view: View;
  readonly link: Link;
  /** By the server's clock. It stands still while nothing can be heard. */
  readonly now: number;
}

/** The view as it changes. A server that comes back at the same address is found again. */
export function useConnection({ mode, view, now }: Opened): Connection {
  const [connection, set] = useState<Connection>({ view, now, link: mode === 'live' ? 'open' : 'report' });
  useEffect(() => {
    if (mode !== 'live') return undefined;
    let heard = { now, at: performance.now() };
    const tick = setInterval(() => {
      set((old) => (old.link === 'open' ? { ...old, now: heard.now + performance.now() - heard.at } : old));
    }, 1000);
    const stop = follow(
      (update) => {
        heard = { now: update.now, at: performance.now() };
        const link = update.last ? 'closed' : 'open';
        set((old) => ({ view: { ...old.view, ...update.changed }, now: update.now, link }));
      },
      () => set((old) => (old.link === 'open' ? { ...old, link: 'lost' } : old)),
    );
    return () => {
      clearInterval(tick);
      stop();
    };
  }, [mode, now]);
  return connection;
}

/** Reads the server's events, again after each failure or silence. An EventSource could not send the token. */
function follow(onUpdate: (update: Update) => void, onLoss: () => void): () => void {
  const stopped = new AbortController();
  const listen = async (): Promise<void> => {
    const silent = new AbortController();
    const watch = (): number => setTimeout(() => silent.abort(), SILENCE_MS);
    let timer = watch();
    const response = await ask('events', AbortSignal.any([stopped.signal, silent.signal]));
    // A server may come back with another token.
    if (response.status === 401) location.reload();
    if (!response.ok) return;
    const reader = response.body!.pipeThrough(new TextDecoderStream()).getReader();
    let rest = '';
    for (let read = await reader.read(); !read.done; read = await reader.read()) {
      clearTimeout(timer);
      timer = watch();
      const events = (rest + read.value).split('\n\n');
      rest = events.pop()!;
      for (const event of events) onUpdate(JSON.parse(event.slice('data: '.length)) as Update);
    }
  };
  void (async () => {
    while (!stopped.signal.aborted) {
      await listen().catch(() => undefined);
      onLoss();
      await new Promise((resolve) => setTimeout(resolve, RETRY_MS));
    }
  })();
  return () => stopped.abort();
}
