import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { Cleanup, createLogger } from '#core';
import { Runtime } from '#engine';
import { formatAddress, listenError, parseAddress, publicAddress } from '#protocol';
import { createRegistry } from '#trainers';
import { WorkerRoster } from './roster.js';
import { checkWorkerOptions, type WorkerOptions } from './worker-options.js';
import { WorkerServer } from './worker-server.js';

const MOST_STAGES = 64;

/** A pipeline worker that parties can connect to. */
export interface RunningWorker {
  /** With the real port. */
  readonly address: string;
  /** The invite files of the parties that have yet to enrol. */
  readonly invites: ReadonlyMap<string, string>;
  /** Frees every stage. Their parties start their rounds again when the worker is back. */
  close(): Promise<void>;
}

/** Serves stages of parties' pipelines until it is closed. It keeps nothing of them on its disk. */
export async function startWorker(options: WorkerOptions): Promise<RunningWorker> {
  checkWorkerOptions(options);
  const { security, maxStages = MOST_STAGES, log = createLogger() } = options;
  const wanted = parseAddress(options.listen);
  const registry = createRegistry(options.plugins);
  const cleanup = new Cleanup();
  try {
    const runtime = await Runtime.open(options);
    cleanup.add(() => runtime.close());
    // The port comes first, since invites name it. Whoever connects before the server is open tries again.
    let server: WorkerServer | undefined = undefined;
    const tcp = createServer({ noDelay: true }, (socket: Socket) => (server ? server.take(socket) : socket.destroy()));
    await once(tcp.listen(wanted), 'listening').catch((error: unknown) => {
      throw listenError(wanted, error);
    });
    tcp.on('error', (error) => log.warn(`Could not accept a connection: ${error.message}`));
    cleanup.add(() => tcp.close());
    const listening = { host: wanted.host, port: (tcp.address() as AddressInfo).port };
    const roster = security.insecure
      ? undefined
      : await WorkerRoster.open(
          security,
          publicAddress('worker', { listening, publicHost: security.publicHost, log }),
          log,
        );
    cleanup.add(() => roster?.close());
    const opened = await WorkerServer.open({ registry, runtime, log, maxStages, stages: new Set() }, roster);
    server = opened;
    cleanup.add(() => ((server = undefined), opened.close()));

    const [address, invites] = [formatAddress(listening), roster?.invites ?? new Map<string, string>()];
    for (const [party, path] of invites) log.info(`Send ${path} to ${party}, privately, for its --worker-invite.`);
    log.info(`The worker listens on ${address}${roster ? '' : ', without TLS'}.`, { event: 'listening', address });
    return { address, invites, close: () => cleanup.run() };
  } catch (error) {
    await cleanup.run();
    throw error;
  }
}
