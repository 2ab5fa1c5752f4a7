import { stat } from 'node:fs/promises';
import { z } from 'zod';
import { Cleanup, createLogger, EntenteError, fileError, parseSettings, seconds, type JsonObject } from '#core';
import { Runtime } from '#engine';
import { AuditLog } from '#protocol';
import { createRegistry } from '#trainers';
import { checkClientOptions, openContacts, PartyTracking } from '#workflows';
import { Attendant } from './connection-supervisor.js';
import { openDialer } from './dialer/dialer.js';
import type { ClientOptions, Simulated } from './options.js';
import { currentPolicy, underPolicy } from './policy-watch.js';
import type { Policy } from './policy.js';
import { IdentitySigner, UNSIGNED } from './secure/signer.js';
import { StateFolder } from './state/state-folder.js';
import { TraceFile } from './trace-file.js';

/** What a party is left with once a run has completed. */
export interface ClientResult {
  readonly party: string;
  /** The folder with this run's final and best models; undefined if the run ended before they came. */
  readonly models: string | undefined;
  /** What the trainer has to say about the run. */
  readonly summary: JsonObject;
}

/**
 * Takes part in a federation until the run completes, reconnecting as need be. It rejects if the run stops or fails,
 * or if the party cannot take part.
 */
export async function runClient(options: ClientOptions): Promise<ClientResult> {
  checkClientOptions(options);
  return runParty(options);
}

export async function runParty(options: ClientOptions & Simulated): Promise<ClientResult> {
  const log = options.log ?? createLogger();
  checkPeers(await currentPolicy(options), options);
  const registry = createRegistry(options.plugins);
  await checkLocally(options);
  const tracking = await PartyTracking.open({ ...options, folder: options.state }, log);
  const cleanup = new Cleanup();
  try {
    const state = await StateFolder.open(options.state);
    cleanup.add(state.close);
    cleanup.add(async () => (await tracking.close()).forEach((notice) => log.warn(notice)));
    const dialer = await openDialer({ target: options.target, state: options.state, log });
    cleanup.add(() => dialer.close());
    state.checkOwner(dialer.party);
    const audit = await AuditLog.open(options.state);
    cleanup.add(() => audit.close());
    const workers = await openContacts(options.workers ?? [], options.state);
    const trace = options.profile === undefined ? undefined : new TraceFile(options.profile, log);
    cleanup.add(() => trace?.close());
    const profile = trace?.of(dialer.party) ?? options.sharedProfile;
    const party = { name: dialer.party, registry, state, tracking, audit, workers, profile, log: audit.tap(log) };
    return await underPolicy(options, party.log, ({ policy, consents }, signal) => {
      checkPeers(policy, options);
      const signer = dialer.credentials ? new IdentitySigner(dialer.credentials, policy.peers) : UNSIGNED;
      return new Attendant({ ...party, options: { ...options, signal }, policy, consents, signer }, dialer).attend();
    });
  } catch (error) {
    await tracking.fail(error);
    throw error;
  } finally {
    await cleanup.run();
  }
}

function checkPeers({ peers }: Policy, { target }: ClientOptions): void {
  if (!peers || 'invite' in target) return;
  const message = "The policy's peers are fingerprints of TLS identities. Join with --invite, or remove them.";
  throw new EntenteError('policy', message);
}

/** What can be wrong before the server is even up should not wait for it. */
async function checkLocally(options: ClientOptions): Promise<void> {
  const { connectTimeout, workerTimeout } = options;
  if (connectTimeout !== Infinity)
    parseSettings(z.number().min(0).optional(), connectTimeout, 'connectTimeout', 'usage');
  parseSettings(seconds.optional(), workerTimeout, 'workerTimeout', 'usage');
  for (const path of [options.data, ...(options.validate === undefined ? [] : [options.validate])]) {
    await stat(path).catch((error: unknown) => {
      throw fileError('data', path, error);
    });
  }
  if ((options.device ?? 'cpu') !== 'cpu') await (await Runtime.open(options)).close();
}
