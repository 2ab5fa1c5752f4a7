import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { Server, ServerCredentials, type ServerDuplexStream } from '@grpc/grpc-js';
import {
  EntenteError,
  FEDERATION_SERVICE,
  formatAddress,
  GRPC_OPTIONS,
  listenError,
  parseAddress,
  type Logger,
  type wire,
} from '#core';

export type Security =
  | { readonly insecure: true }
  | { readonly insecure?: false; readonly federation?: string; readonly publicHost?: string };

export type SessionCall = ServerDuplexStream<wire.SessionRequest, wire.SessionResponse>;

export interface ListenOptions {
  readonly address: string;
  readonly security: Security;
  readonly parties: readonly string[];
  readonly log: Logger;
  readonly onSession: (call: SessionCall, certified: string | undefined) => void;
  readonly onRevoked: (party: string) => void;
}

export interface Listener {
  readonly address: string;
  readonly invites: ReadonlyMap<string, string>;
  close(): Promise<void>;
}

export async function listen(options: ListenOptions): Promise<Listener> {
  if (!options.security.insecure) throw new EntenteError('usage', 'TLS is not implemented. Give --insecure.');
  const address = parseAddress(options.address);
  const grpc = new Server({ ...GRPC_OPTIONS, 'grpc.max_concurrent_streams': 8 });
  grpc.addService(FEDERATION_SERVICE, { session: (call: SessionCall) => options.onSession(call, undefined) });
  const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
  const sockets = new Set<Socket>();
  const tcp = createServer({ noDelay: true }, (socket) => {
    sockets.add(socket.once('close', () => sockets.delete(socket)));
    injector.injectConnection(socket);
  });
  await once(tcp.listen({ ...address, backlog: 4096 }), 'listening').catch((error: unknown) => {
    throw listenError(address, error);
  });
  return {
    address: formatAddress({ host: address.host, port: (tcp.address() as AddressInfo).port }),
    invites: new Map(),
    async close() {
      const cut = setTimeout(() => sockets.forEach((socket) => socket.destroy()), 2000);
      injector.destroy();
      await new Promise((resolve) => tcp.close(resolve));
      clearTimeout(cut);
    },
  };
}
