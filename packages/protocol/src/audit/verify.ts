import { verify, X509Certificate, type KeyObject } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { join } from 'node:path';
import { EntenteError, fileError, newerFormat, readLines } from '#core';
import { keyFingerprint } from '../identity/keys.js';
import {
  AUDIT_FILE,
  AUDIT_HEAD_FILE,
  AUDIT_VERSION,
  entryStatement,
  hashOf,
  headFile,
  isSealedBy,
  NO_ENTRIES,
  parseLine,
  signingKeyOf,
  type AuditEntry,
} from './format.js';

/** Whose key signed, by the word of a certificate authority. */
export interface Holder {
  readonly name: string;
  /** The fingerprint of the authority's key. */
  readonly authority: string;
}

export interface VerifiedAudit {
  readonly entries: readonly AuditEntry[];
  /** The hash of the last entry. Noted elsewhere, it shows a later rewrite even by the key's holder. */
  readonly hash: string;
  /** Undefined if the log was written without TLS, and then anyone could have made it. */
  readonly holder: Holder | undefined;
}

interface Signer {
  readonly key: KeyObject;
  readonly holder?: Holder;
}

/** The entries of a folder's audit log that hold this text, unchecked. */
export async function auditEntriesWith(folder: string, text: string): Promise<AuditEntry[]> {
  const lines = await readLines(join(folder, AUDIT_FILE));
  return lines.flatMap((line) => (line.includes(text) ? (parseLine(line)?.entry ?? []) : []));
}

/** Checks a folder's audit log, and throws at the first entry that was edited, removed or moved. */
export async function verifyAudit(folder: string, trusted?: X509Certificate): Promise<VerifiedAudit> {
  const path = join(folder, AUDIT_FILE);
  // Read first, since a running process seals only what it has already written.
  const sealed = await headFile.read(join(folder, AUDIT_HEAD_FILE));
  const text = await readFile(path, 'utf8').catch((error: unknown) => {
    throw fileError('folder', path, error);
  });
  const fault = (what: string): EntenteError =>
    new EntenteError(
      'failed',
      `${path} does not verify: ${what}. Compare it with a copy, and with the other side's log.`,
    );
  const entries: AuditEntry[] = [];
  let head = NO_ENTRIES;
  let signer: Signer | undefined;
  // What follows the last line end is a line that a crash tore, or that is being written.
  const lines = text.split('\n').slice(0, -1);
  for (const line of lines) {
    const place = `line ${head.number + 1}`;
    const parsed = parseLine(line);
    if (!parsed) throw fault(`${place} has been edited`);
    const { entry, body, signature } = parsed;
    if (entry.number !== head.number + 1)
      throw fault(`${place} holds entry ${entry.number}, so entries were removed, moved or added`);
    if (entry.signer && entry.signer.format_version > AUDIT_VERSION)
      throw newerFormat(path, entry.signer.format_version, AUDIT_VERSION);
    const next = entry.signer ? signerOf(entry.signer) : signer;
    if (!next || !verify('sha256', entryStatement(body), next.key, signature)) throw fault(`${place} has been edited`);
    if (entry.previous !== head.hash)
      throw fault(`${place} does not follow the line before, so one of them was replaced`);
    if (
      signer?.holder &&
      (next.holder?.name !== signer.holder.name || next.holder.authority !== signer.holder.authority)
    ) {
      throw fault(`from ${place} on it is no longer signed by ${signer.holder.name}`);
    }
    [signer, head] = [next, { number: entry.number, hash: hashOf(line) }];
    entries.push(entry);
    if (entry.event === 'unsealed') throw fault(`${place} says that entries before it may have been removed`);
  }
  if (sealed && sealed.number > head.number)
    throw fault(`it ends at entry ${head.number}, and those up to ${sealed.number} were removed`);
  if (!isSealedBy(lines, sealed))
    throw fault(`${AUDIT_HEAD_FILE} is missing or does not match, so its end may have been removed`);
  if (trusted && signer?.holder?.authority !== keyFingerprint(trusted.publicKey))
    throw fault('its signer has no certificate of the given authority');
  return { entries, hash: head.hash, holder: signer?.holder };
}

function signerOf(given: NonNullable<AuditEntry['signer']>): Signer | undefined {
  const key = signingKeyOf(given);
  if (!key || given.certificate === undefined) return key && { key };
  try {
    const [certificate, authority] = [given.certificate, given.authority ?? ''].map(
      (text) => new X509Certificate(Buffer.from(text, 'base64')),
    );
    if (!certificate!.publicKey.equals(key) || !certificate!.verify(authority!.publicKey)) return undefined;
    return {
      key,
      holder: {
        name: String(certificate!.toLegacyObject().subject.CN),
        authority: keyFingerprint(authority!.publicKey),
      },
    };
  } catch {
    return undefined;
  }
}
