import type { Socket } from 'node:net';
import type { ServerDuplexStream } from '@grpc/grpc-js';
import { FEDERATION_SERVICE, type Credentials, type Logger, type wire } from '#core';
import { Endpoint } from './endpoint.js';
import type { Operation } from './operation.js';

/** A party's stream, at the server. */
export type SessionCall = ServerDuplexStream<wire.SessionRequest, wire.SessionResponse>;

/** What a listener serves for. */
export interface Host {
  readonly log: Logger;
  /** `certified` is the party that the caller's certificate names. It is undefined only without TLS. */
  readonly onSession: (call: SessionCall, certified: string | undefined) => void;
  /** The key of a connected party was revoked or replaced. Its connection is cut a second later. */
  readonly onRevoked: (party: string) => void;
}

/** Decides what each connection may do. */
export interface Gate {
  /** The server's own. Absent without TLS. */
  readonly credentials?: Credentials | undefined;
  /** The invite files of the parties that have yet to enrol. */
  readonly invites: ReadonlyMap<string, string>;
  /** Takes a new connection, from which nothing has been read. */
  admit(socket: Socket): void;
  /** Takes no more calls, and closes each connection when its last call ends. */
  drain(): Promise<void>;
}

/** Lets everyone do everything, without TLS. */
export function insecureGate(host: Host, operation: Operation): Gate {
  const endpoint = new Endpoint();
  endpoint.grpc.addService(FEDERATION_SERVICE, { session: (call: SessionCall) => host.onSession(call, undefined) });
  operation.addHealth(endpoint.grpc);
  operation.addReflection(endpoint.grpc);
  return {
    invites: new Map(),
    admit: (socket) => endpoint.serve(socket),
    drain() {
      endpoint.drain();
      return Promise.resolve();
    },
  };
}
