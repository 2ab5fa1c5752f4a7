import { X509Certificate } from 'node:crypto';
import { readFile } from 'node:fs/promises';
import { basename, dirname } from 'node:path';
import { counted, EntenteError, fileError, printable } from '#core';
import { verifyAudit } from '#protocol';
import type { Context } from '../context.js';

/** `entente audit verify`. */
export async function run(
  [path = '']: readonly string[],
  { caCert: ca }: { caCert?: string },
  { print }: Context,
): Promise<void> {
  const folder = basename(path) === 'audit.jsonl' ? dirname(path) : path;
  const { entries, hash, holder } = await verifyAudit(folder, ca === undefined ? undefined : await readCertificate(ca));
  const vouched = ca === undefined ? 'Give --ca-cert to check that it is yours.' : 'It is the one in --ca-cert.';
  const lines = [
    `The log is whole: ${counted(entries.length, 'entry', 'entries')}, from ${entries[0]!.time} to ${entries.at(-1)!.time}.`,
    holder
      ? `It is signed by ${holder.name}, certified by the authority with the fingerprint ${holder.authority}. ${vouched}`
      : 'It was written without TLS, so no identity stands behind its key: anyone could have written all of it anew.',
    `Its last entry has the hash ${hash}.`,
  ];
  print(lines.map(printable).join('\n'));
}

async function readCertificate(path: string): Promise<X509Certificate> {
  const bytes = await readFile(path).catch((error: unknown) => {
    throw fileError('identity', path, error);
  });
  try {
    return new X509Certificate(bytes);
  } catch (cause) {
    throw new EntenteError('identity', `${path} is not a certificate. Name the federation's ca.crt.`, { cause });
  }
}
