import type { Socket } from 'node:net';
import { status, type ServerDuplexStream } from '@grpc/grpc-js';
import type { Logger } from '#core';
import { FEDERATION_SERVICE, SESSION_PASS, type Credentials, type wire } from '#protocol';
import { sameSecret } from '../token.js';
import { Endpoint } from './endpoint.js';
import { MOST_STRANGERS } from './guests.js';
import type { Operation } from './operation.js';
import { BoundedSockets } from './sockets.js';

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
  /** The fingerprints of these parties' revoked and replaced keys. Whoever is connected with one is sent away first. */
  revokedKeys(parties: readonly string[]): string[];
  /** Takes a new connection, from which nothing has been read. */
  admit(socket: Socket): void;
  /** Takes no more calls, and closes each connection when its last call ends. */
  drain(): Promise<void>;
}

/** Lets everyone do everything, without TLS. With a `pass`, only those who give it get a session. */
export function insecureGate(host: Host, operation: Operation, pass: string | undefined): Gate {
  const endpoint = new Endpoint();
  const strangers = new BoundedSockets(MOST_STRANGERS);
  const session = (call: SessionCall): void => {
    if (pass !== undefined && !sameSecret(String(call.metadata.get(SESSION_PASS)[0]), pass)) {
      call.emit('error', { code: status.PERMISSION_DENIED, details: 'A simulation admits only its own parties.' });
      return;
    }
    const peer = call.getPeer();
    const socket = [...strangers].find(
      ({ remoteAddress = '', remotePort = 0 }) => `${remoteAddress}:${remotePort}` === peer,
    );
    if (socket) strangers.release(socket);
    host.onSession(call, undefined);
  };
  endpoint.grpc.addService(FEDERATION_SERVICE, { session });
  operation.addHealth(endpoint.grpc);
  operation.addReflection(endpoint.grpc);
  return {
    invites: new Map(),
    revokedKeys: () => [],
    admit(socket) {
      strangers.add(socket);
      endpoint.serve(socket);
    },
    drain() {
      endpoint.drain();
      return Promise.resolve();
    },
  };
}
