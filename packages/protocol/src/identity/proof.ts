import { createPublicKey, sign, verify, type KeyObject, type X509Certificate } from 'node:crypto';
import type { CertifyRequest } from '../generated/entente/v1/identity.js';
import { keyFingerprint, publicBytes } from './keys.js';

function statement(authority: X509Certificate, party: string): Buffer {
  return Buffer.from(`entente certify 1\n${keyFingerprint(authority.publicKey)}\n${party}\n`);
}

/** Asks `authority` to certify a private key's public half, and proves that the asker holds the key. */
export function certifyRequest(
  key: KeyObject,
  { authority, party, credential = '' }: { authority: X509Certificate; party: string; credential?: string },
): CertifyRequest {
  return { party, credential, publicKey: publicBytes(key), proof: sign('sha256', statement(authority, party), key) };
}

/** The request's public key, if it is on P-256 and the proof holds. */
export function provenKey(request: CertifyRequest, authority: X509Certificate): KeyObject | undefined {
  try {
    const sent = createPublicKey({ key: Buffer.from(request.publicKey), type: 'spki', format: 'der' });
    if (sent.asymmetricKeyDetails?.namedCurve !== 'prime256v1') return undefined;
    // A key has several encodings. Rebuilding it from its coordinates gives it one fingerprint.
    const key = createPublicKey({ key: sent.export({ format: 'jwk' }), format: 'jwk' });
    return verify('sha256', statement(authority, request.party), key, request.proof) ? key : undefined;
  } catch {
    return undefined;
  }
}
