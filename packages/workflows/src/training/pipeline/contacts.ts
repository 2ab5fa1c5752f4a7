import { join } from 'node:path';
import { createSecureContext } from 'node:tls';
import { EntenteError, jsonDigest, makeFolder, OWNER_ONLY_FOLDER, quote, removeTempFiles } from '#core';
import {
  authorityCertificate,
  DAY_MS,
  isLoopback,
  issueCertificate,
  keyText,
  parseAddress,
  readInvite,
  readSavedKey,
  saveNewKey,
  WORKER_HOST,
  type Address,
} from '#protocol';
import type { WorkerContact } from './remote-stage.js';

/** A worker: the invite that it wrote or, without TLS, its address on this machine. `address` overrides the invite's. */
export type WorkerTarget =
  | { readonly invite: string; readonly address?: string | undefined }
  | { readonly address: string; readonly insecure: true };

const KEYS_FOLDER = 'worker-keys';

/** Reads the invites, and makes the keys that this party shows to its workers. It does not touch the network. */
export async function openContacts(targets: readonly WorkerTarget[], state: string): Promise<WorkerContact[]> {
  const contacts: WorkerContact[] = [];
  for (const target of targets) {
    if (!('invite' in target)) {
      contacts.push({ address: localAddress(target.address) });
      continue;
    }
    const invite = await readInvite(target.invite, 'worker');
    if (!invite)
      throw new EntenteError('identity', `There is no file ${target.invite}. Name the invite that the worker wrote.`);
    const identity = await ownIdentity(join(state, KEYS_FOLDER), invite.credential);
    const context = createSecureContext({ ...identity, ca: invite.authority.toString(), minVersion: 'TLSv1.3' });
    contacts.push({
      address: target.address === undefined ? invite.server : parseAddress(target.address),
      invite: { credential: invite.credential, trust: { context, invitedHost: WORKER_HOST } },
    });
  }
  return contacts;
}

function localAddress(text: string): Address {
  const address = parseAddress(text);
  if (isLoopback(address.host)) return address;
  throw new EntenteError(
    'usage',
    `The worker ${quote(text)} is on another machine, and activations do not cross a network without TLS. Give its invite as --worker-invite.`,
  );
}

/**
 * A worker knows a party by its key alone, so the party signs the certificate around it itself. Each invite gets a new
 * key, or a party that is invited again would enrol the very key that was voided.
 */
async function ownIdentity(folder: string, credential: string): Promise<{ key: string; cert: string }> {
  await makeFolder(folder, OWNER_ONLY_FOLDER);
  await removeTempFiles(folder);
  const path = join(folder, `${jsonDigest([KEYS_FOLDER, credential]).slice(0, 16)}.key`);
  const key = (await readSavedKey(path)) ?? (await saveNewKey(path));
  const subject = { name: 'Entente party', key, lifetimeMs: 3650 * DAY_MS };
  const certificate = await issueCertificate({ key, certificate: await authorityCertificate(subject) }, subject);
  return { key: keyText(key), cert: certificate.toString() };
}
