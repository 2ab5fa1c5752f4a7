import type { Socket } from 'node:net';
import { createServer, type Server as TlsServer, type TLSSocket } from 'node:tls';
import { Server, ServerCredentials, status } from '@grpc/grpc-js';
import { messageOf } from '#core';
import { GRPC_OPTIONS, keyFingerprint, widenWindow, WORKER_CREDENTIAL, WORKER_SERVICE } from '#protocol';
import type { Admission, WorkerRoster } from './roster.js';
import { StageSession, type StageCall, type WorkerContext } from './stage-session.js';

const TLS_HANDSHAKE_RECORD = 0x16;
/** A connection without a stage is cut after this long. */
const STRANGER_MS = 20_000;
const MOST_STRANGERS = 128;
/** Time for a last message to reach the caller. */
const PARTING_MS = 1000;

const NEEDS_TLS = { refusal: 'It requires TLS. Give its invite as --worker-invite.' };
const NEEDS_KEY = { refusal: 'The caller has shown no certificate.' };

/** A TLS socket has the same far end as the TCP socket under it. */
function farEnd({ remoteAddress, remotePort }: Socket): string {
  return `${remoteAddress ?? ''} ${remotePort ?? 0}`;
}

/** Takes a worker's connections, finds out who calls, and gives each party that it admits one stage. */
export class WorkerServer {
  readonly #sockets = new Set<Socket>();
  /** Oldest first. */
  readonly #strangers = new Map<string, Socket>();
  readonly #sessions = new Set<Promise<void>>();

  private constructor(
    private readonly context: WorkerContext,
    private readonly tls: TlsServer | undefined,
  ) {}

  /** Without a roster there is no TLS, and every caller is served. */
  static async open(context: WorkerContext, roster: WorkerRoster | undefined): Promise<WorkerServer> {
    if (!roster) return new WorkerServer(context, undefined);
    // The roster knows parties by their keys, which the handshake proves whoever signed the certificate.
    const checks = { requestCert: true, rejectUnauthorized: false, minVersion: 'TLSv1.3' } as const;
    const tls = createServer({ ...(await roster.identity()), ...checks, ALPNProtocols: ['h2'] });
    const server = new WorkerServer(context, tls);
    tls.on('tlsClientError', (_, socket) => socket.destroy());
    tls.on('secureConnection', (socket: TLSSocket) => {
      const key = socket.on('error', () => socket.destroy()).getPeerX509Certificate()?.publicKey;
      server.#serve(socket, async (credential) => (key ? roster.admit(keyFingerprint(key), credential) : NEEDS_KEY));
    });
    return server;
  }

  take(socket: Socket): void {
    const end = farEnd(socket);
    // The oldest makes room, so that idle strangers cannot keep a party out.
    const [oldest] = this.#strangers;
    if (oldest && this.#strangers.size >= MOST_STRANGERS && this.#strangers.delete(oldest[0])) oldest[1].destroy();
    this.#sockets.add(socket);
    this.#strangers.set(end, socket);
    const timer = setTimeout(() => this.#strangers.get(end) === socket && socket.destroy(), STRANGER_MS);
    socket
      .on('error', () => socket.destroy())
      .once('close', () => {
        clearTimeout(timer);
        this.#sockets.delete(socket);
        if (this.#strangers.get(end) === socket) this.#strangers.delete(end);
      });
    const { tls } = this;
    if (!tls) {
      this.#serve(socket, () => Promise.resolve(undefined));
      return;
    }
    socket.once('data', (first: Buffer) => {
      socket.pause().unshift(first);
      if (first[0] === TLS_HANDSHAKE_RECORD) tls.emit('connection', socket);
      else this.#serve(socket, () => Promise.resolve(NEEDS_TLS));
    });
  }

  /** Cuts every connection, and waits for the stages to be freed. */
  async close(): Promise<void> {
    for (const socket of this.#sockets) socket.destroy();
    await Promise.all(this.#sessions);
  }

  /** Each connection has a gRPC server of its own and one call, so the call's handler knows whose it is. */
  #serve(socket: Socket, admit: (credential: string) => Promise<Admission | undefined>): void {
    const end = farEnd(socket);
    const grpc = new Server({ ...GRPC_OPTIONS, 'grpc.max_concurrent_streams': 1 });
    const injector = grpc.createConnectionInjector(ServerCredentials.createInsecure());
    widenWindow(grpc, GRPC_OPTIONS['grpc-node.flow_control_window']);
    const part = (): void => void setTimeout(() => socket.destroy(), PARTING_MS).unref();
    const stage = async (call: StageCall): Promise<void> => {
      grpc.removeService(WORKER_SERVICE);
      const admission = await admit(String(call.metadata.get(WORKER_CREDENTIAL)[0] ?? ''));
      if (admission && 'refusal' in admission) {
        this.context.log.warn(`Refused a caller from ${socket.remoteAddress ?? 'afar'}. ${admission.refusal}`);
        call.emit('error', { code: status.PERMISSION_DENIED, details: admission.refusal });
        return;
      }
      if (call.cancelled || socket.destroyed) return;
      this.#strangers.delete(end);
      const { freed } = new StageSession(call, admission?.party, this.context);
      this.#sessions.add(freed);
      await freed.finally(() => this.#sessions.delete(freed));
    };
    const fail = (error: unknown): void => void this.context.log.error(`Could not serve a caller: ${messageOf(error)}`);
    grpc.addService(WORKER_SERVICE, { stage: (call: StageCall) => void stage(call).catch(fail).finally(part) });
    socket.once('close', () => grpc.forceShutdown());
    injector.injectConnection(socket);
  }
}
