import { sign, verify, X509Certificate, type KeyObject } from 'node:crypto';
import { EntenteError, quote } from '#core';
import { isCurrent, keyFingerprint, NO_BYTES, type Credentials } from '#protocol';
import type { RevokedKeys } from '../identity/revoked-keys.js';
import type { CommonPolicy } from '../policy.js';
import { TaskDeclined } from '../task-declined.js';

type Verifier = (statement: string, signature: Uint8Array) => boolean;

interface Certified {
  readonly certificate: X509Certificate;
  readonly key: KeyObject;
  readonly fingerprint: string;
}

/** Signs this party's statements, and checks its peers'. */
export interface Signer {
  readonly certificate: Uint8Array;
  sign(statement: string): Uint8Array;
  /** Checks a peer's certificate, and returns the check of its signatures. */
  peer(party: string, certificate: Uint8Array, revoked: RevokedKeys): Verifier;
}

/** Without TLS nobody has an identity, so the server is trusted to pass keys on unchanged. */
export const UNSIGNED: Signer = { certificate: NO_BYTES, sign: () => NO_BYTES, peer: () => () => true };

export class IdentitySigner implements Signer {
  /** Parsing a certificate costs more than the rest of a stage, and a peer's seldom changes. */
  readonly #known = new Map<string, Certified>();

  constructor(
    private readonly credentials: () => Credentials,
    private readonly pins: CommonPolicy['peers'],
  ) {}

  get certificate(): Uint8Array {
    return this.credentials().certificate.raw;
  }

  sign(statement: string): Uint8Array {
    return sign('sha256', Buffer.from(statement), this.credentials().key);
  }

  peer(party: string, bytes: Uint8Array, revoked: RevokedKeys): Verifier {
    let known = this.#known.get(party);
    if (!known?.certificate.raw.equals(bytes)) this.#known.set(party, (known = this.#certified(party, bytes)));
    const { certificate, key, fingerprint } = known;
    // Either can happen to an honest server in the middle of a sum, and the next attempt then has other keys.
    if (revoked.has(fingerprint)) {
      const advice = 'that party needs "entente revoke" and a new invite';
      throw new TaskDeclined('network', `the key of its peer ${quote(party)} has been revoked (${advice})`);
    }
    if (!isCurrent(certificate)) {
      const dates = `from ${certificate.validFrom} to ${certificate.validTo}`;
      const advice = "restart that peer's client, or correct this party's clock";
      throw new TaskDeclined(
        'network',
        `the certificate of its peer ${quote(party)} is valid only ${dates} (${advice})`,
      );
    }
    return (statement, signature) => verify('sha256', Buffer.from(statement), key, signature);
  }

  #certified(party: string, bytes: Uint8Array): Certified {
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
    return { certificate, key: certificate.publicKey, fingerprint };
  }
}

function parse(bytes: Uint8Array): X509Certificate | undefined {
  try {
    return new X509Certificate(bytes);
  } catch {
    return undefined;
  }
}
