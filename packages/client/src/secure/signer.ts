import { sign, verify, X509Certificate, type KeyObject } from 'node:crypto';
import { EntenteError, keyFingerprint, NO_BYTES, quote, type Credentials } from '#core';
import type { Policy } from '../policy.js';

/** Signs this party's statements, and checks its peers'. */
export interface Signer {
  readonly certificate: Uint8Array;
  sign(statement: string): Uint8Array;
  /** Checks a peer's certificate, and returns the check of its signatures. */
  peer(party: string, certificate: Uint8Array): (statement: string, signature: Uint8Array) => boolean;
}

/** Without TLS nobody has an identity, so the server is trusted to pass keys on unchanged. */
export const UNSIGNED: Signer = { certificate: NO_BYTES, sign: () => NO_BYTES, peer: () => () => true };

export class IdentitySigner implements Signer {
  /** Parsing a certificate costs more than the rest of a stage, and a peer's seldom changes. */
  readonly #known = new Map<string, { certificate: Buffer; key: KeyObject }>();

  constructor(
    private readonly credentials: () => Credentials,
    private readonly pins: Policy['peers'],
  ) {}

  get certificate(): Uint8Array {
    return this.credentials().certificate.raw;
  }

  sign(statement: string): Uint8Array {
    return sign('sha256', Buffer.from(statement), this.credentials().key);
  }

  peer(party: string, certificate: Uint8Array): (statement: string, signature: Uint8Array) => boolean {
    let known = this.#known.get(party);
    if (!known?.certificate.equals(certificate)) {
      known = { certificate: Buffer.from(certificate), key: this.#keyOf(party, certificate) };
      this.#known.set(party, known);
    }
    const { key } = known;
    return (statement, signature) => verify('sha256', Buffer.from(statement), key, signature);
  }

  #keyOf(party: string, bytes: Uint8Array): KeyObject {
    const certificate = parse(bytes);
    if (
      !certificate?.verify(this.credentials().authority.publicKey) ||
      certificate.toLegacyObject().subject.CN !== party
    ) {
      throw new EntenteError(
        'protocol',
        `The keys that the server passed on for ${quote(party)} have no certificate of this federation. Tell its operator.`,
      );
    }
    const fingerprint = keyFingerprint(certificate.publicKey);
    if (this.pins && (!Object.hasOwn(this.pins, party) || this.pins[party]!.toLowerCase() !== fingerprint)) {
      const message = `The policy's peers do not list ${quote(party)} with the fingerprint ${fingerprint}. Ask that party itself for its fingerprint before you add it.`;
      throw new EntenteError('policy', message);
    }
    return certificate.publicKey;
  }
}

function parse(bytes: Uint8Array): X509Certificate | undefined {
  try {
    return new X509Certificate(bytes);
  } catch {
    return undefined;
  }
}
