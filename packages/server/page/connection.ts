import { useEffect, useState } from 'preact/hooks';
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

/** An EventSource gives up for good after a proxy's error page, and never notices silence, so this does the retrying. */
function follow(onUpdate: (update: Update) => void, onLoss: () => void): () => void {
  let source: EventSource;
  let timer: number | undefined;
  const after = (delay: number, action: () => void): void => {
    clearTimeout(timer);
    timer = setTimeout(action, delay);
  };
  const retry = (): void => {
    source.close();
    onLoss();
    void askForTokenIfNeeded();
    after(RETRY_MS, connect);
  };
  const connect = (): void => {
    source = new EventSource('events');
    source.onerror = retry;
    source.onmessage = ({ data }: MessageEvent<string>) => {
      after(SILENCE_MS, retry);
      onUpdate(JSON.parse(data) as Update);
    };
    after(SILENCE_MS, retry);
  };
  connect();
  return () => {
    clearTimeout(timer);
    source.close();
  };
}

/** An EventSource does not tell a refusal from an outage, and a server may come back with another token. */
async function askForTokenIfNeeded(): Promise<void> {
  const response = await fetch('session').catch(() => undefined);
  if (response?.status === 401) location.reload();
}
