import { createHash, X509Certificate } from 'node:crypto';
import { formatAddress, parseAddress, type Address } from '../address.js';
import { EntenteError } from '../errors.js';
import { writeAtomic } from '../files/atomic.js';
import { newerFormat } from '../files/json-file.js';
import { partyName } from '../job/job.js';
import { OWNER_ONLY_FILE, readIfPresent } from './keys.js';

const FORMAT_VERSION = 1;

/** All that a newcomer needs to find a server, trust it, and be trusted once. */
export interface Invite {
  readonly party: string;
  readonly server: Address;
  readonly authority: X509Certificate;
  /** The secret. */
  readonly credential: string;
  /** An ISO date, for people. The server keeps its own. */
  readonly expires: string;
}

function fieldsOf({ party, server, expires, credential }: Invite): Record<string, string> {
  return { format_version: String(FORMAT_VERSION), party, server: formatAddress(server), expires, credential };
}

function checksumOf(invite: Invite): string {
  const hash = createHash('sha256').update(Object.values(fieldsOf(invite)).join('\n'));
  return hash.update(invite.authority.raw).digest('hex').slice(0, 16);
}

/** An invite as text that people can read, and that survives being pasted into a message. */
export function formatInvite(invite: Invite): string {
  const fields = Object.entries({ ...fieldsOf(invite), checksum: checksumOf(invite) });
  return [
    'This invite lets one party join an Entente federation. Keep it secret.',
    'Run "entente client --invite THIS-FILE --data PATH --state DIR".',
    '',
    '[entente-invite]',
    ...fields.map(([name, value]) => `${name}: ${value}`),
    invite.authority.toString(),
  ].join('\n');
}

/** Reads what `formatInvite` wrote, even if it was quoted, wrapped anew or surrounded by other text. */
export function parseInvite(text: string, path: string): Invite {
  const [, body] = text.replaceAll('>', ' ').split('[entente-invite]');
  if (body === undefined) {
    throw new EntenteError('identity', `${path} is not an invite. Name the .invite file from the server's operator.`);
  }
  const field = (name: string): string => new RegExp(`\\s${name}:\\s+(\\S+)`).exec(body)?.[1] ?? '';
  const version = Number(field('format_version'));
  if (version > FORMAT_VERSION) throw newerFormat(path, version, FORMAT_VERSION);
  const damaged = `${path} was changed or cut short on its way here. Ask for it again, as an attachment. To reach the server at another address, give --server and leave the file as it is.`;
  let invite: Invite;
  try {
    const certificate = /BEGIN\s+CERTIFICATE-+([^-]+)-+END/.exec(body)?.[1] ?? '';
    invite = {
      party: partyName.parse(field('party')),
      server: parseAddress(field('server')),
      authority: new X509Certificate(Buffer.from(certificate.replace(/\s/g, ''), 'base64')),
      credential: field('credential'),
      expires: field('expires'),
    };
  } catch {
    // The cause is left out, since it could quote the credential.
    throw new EntenteError('identity', damaged);
  }
  if (field('checksum') !== checksumOf(invite)) throw new EntenteError('identity', damaged);
  return invite;
}

/** Reads an invite, or returns undefined if there is no such file. */
export async function readInvite(path: string): Promise<Invite | undefined> {
  const bytes = await readIfPresent(path);
  if (!bytes) return undefined;
  // Windows PowerShell and Notepad can save text as UTF-16.
  return parseInvite(bytes.toString(bytes[0] === 0xff && bytes[1] === 0xfe ? 'utf16le' : 'utf8'), path);
}

/** Stores an invite so that only its owner can read it. */
export async function writeInvite(path: string, invite: Invite): Promise<void> {
  await writeAtomic(path, formatInvite(invite), { mode: OWNER_ONLY_FILE });
}
