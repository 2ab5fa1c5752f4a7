import { once } from 'node:events';
import { createServer, type AddressInfo, type Socket } from 'node:net';
import { z } from 'zod';
import {
  Cleanup,
  createLogger,
  EntenteError,
  formatAddress,
  isLoopback,
  listenError,
  parseAddress,
  parseSettings,
  partyName,
  publicAddress,
  quote,
} from '#core';
import type { Address, Logger, Plugin } from '#core';
import { createRegistry, Runtime, type RuntimeOptions } from '#trainers';
import { Door } from './door.js';
import { Roster, type RosterOptions } from './roster.js';

const MOST_STAGES = 64;

/** What `startWorker` takes. */
export interface WorkerOptions extends RuntimeOptions {
  /** `HOST:PORT`. Port 0 picks a free one. */
  readonly listen: string;
  /** Mutual TLS or, on loopback, none. `publicHost` is the name or `NAME:PORT` that the invites give. */
  readonly security:
    | { readonly insecure: true }
    | (RosterOptions & { readonly insecure?: false; readonly publicHost?: string | undefined });
  /** How many stages it runs at once, 64 by default. A party that finds it full waits. */
  readonly maxStages?: number | undefined;
  /** The layers, losses and optimizers that the parties' nets may use beside the built-in ones. */
  readonly plugins?: readonly Plugin[] | undefined;
  /** Standard error by default. */
  readonly log?: Logger | undefined;
}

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
  const { security, maxStages = MOST_STAGES, log = createLogger() } = options;
  const wanted = parseAddress(options.listen);
  checkSecurity(security, wanted);
  parseSettings(z.int().min(1), maxStages, 'maxStages', 'usage');
  const registry = createRegistry(options.plugins);
  const cleanup = new Cleanup();
  try {
    const runtime = await Runtime.open(options);
    cleanup.add(() => runtime.close());
    // The port comes first, since invites name it. Whoever connects before the door is open tries again.
    let door: Door | undefined = undefined;
    const tcp = createServer({ noDelay: true }, (socket: Socket) => (door ? door.take(socket) : socket.destroy()));
    await once(tcp.listen(wanted), 'listening').catch((error: unknown) => {
      throw listenError(wanted, error);
    });
    tcp.on('error', (error) => log.warn(`Could not accept a connection: ${error.message}`));
    cleanup.add(() => tcp.close());
    const listening = { host: wanted.host, port: (tcp.address() as AddressInfo).port };
    const roster = security.insecure
      ? undefined
      : await Roster.open(security, publicAddress('worker', { listening, publicHost: security.publicHost, log }), log);
    cleanup.add(() => roster?.close());
    const opened = await Door.open({ registry, runtime, log, maxStages, stages: new Set() }, roster);
    door = opened;
    cleanup.add(() => ((door = undefined), opened.close()));

    const [address, invites] = [formatAddress(listening), roster?.invites ?? new Map<string, string>()];
    for (const [party, path] of invites) log.info(`Send ${path} to ${party}, privately, for its --worker-invite.`);
    log.info(`The worker listens on ${address}${roster ? '' : ', without TLS'}.`, { event: 'listening', address });
    return { address, invites, close: () => cleanup.run() };
  } catch (error) {
    await cleanup.run();
    throw error;
  }
}

function checkSecurity(security: WorkerOptions['security'], { host }: Address): void {
  if (security.insecure) {
    if (isLoopback(host)) return;
    throw new EntenteError(
      'usage',
      `Without TLS a worker listens on loopback only, not on ${host}: activations can reveal a party's rows. Give --listen 127.0.0.1:PORT, or --party NAME in place of --insecure.`,
    );
  }
  const { parties, reinvite = [] } = security;
  if (parties.length === 0)
    throw new EntenteError(
      'usage',
      'Name each party that may use this worker, as --party NAME. For a trial on this machine, give --insecure.',
    );
  for (const party of parties) parseSettings(partyName, party, '--party', 'usage');
  // Their invites would collide where file names ignore case.
  if (new Set(parties.map((party) => party.toLowerCase())).size < parties.length)
    throw new EntenteError('usage', '--party names a party twice. Give each its own name.');
  const stranger = reinvite.find((party) => !parties.includes(party));
  if (stranger !== undefined)
    throw new EntenteError('usage', `--reinvite: ${quote(stranger)} is not given as --party. Add it.`);
}
