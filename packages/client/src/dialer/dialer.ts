import type { ClientDuplexStream } from '@grpc/grpc-js';
import {
  EntenteError,
  FEDERATION_SERVICE,
  formatAddress,
  messageOf,
  parseAddress,
  type Logger,
  type wire,
} from '#core';
import { Connection } from './connection.js';

export type Target =
  | { readonly invite: string; readonly server?: string }
  | { readonly server: string; readonly name: string; readonly insecure: true };

export type SessionCall = ClientDuplexStream<wire.SessionRequest, wire.SessionResponse>;

export interface Dialer {
  readonly party: string;
  readonly address: string;
  dial(signal: AbortSignal): Promise<SessionCall>;
  explain(error: unknown): EntenteError;
  close(): void;
}

export async function openDialer({ target }: { target: Target; state: string; log: Logger }): Promise<Dialer> {
  if (!('insecure' in target)) throw new EntenteError('usage', 'TLS is not implemented. Give --insecure.');
  const address = parseAddress(target.server);
  const open = new Set<SessionCall>();
  return Promise.resolve({
    party: target.name,
    address: formatAddress(address),
    dial: (signal) =>
      new Promise((resolve, reject) => {
        signal.throwIfAborted();
        const connection = new Connection(address);
        const { path, requestSerialize, responseDeserialize } = FEDERATION_SERVICE.session;
        const call = connection.client.makeBidiStreamRequest(path, requestSerialize, responseDeserialize);
        const cancel = (): void => call.cancel();
        open.add(call);
        signal.addEventListener('abort', cancel);
        call.on('error', reject).once('status', () => {
          open.delete(call);
          connection.close();
        });
        connection.client.waitForReady(Date.now() + 20_000, (error) => {
          signal.removeEventListener('abort', cancel);
          if (error) cancel();
          else resolve(call);
        });
      }),
    explain: (error) =>
      error instanceof EntenteError ? error : new EntenteError('network', messageOf(error), { cause: error }),
    close: () => open.forEach((call) => call.cancel()),
  });
}
