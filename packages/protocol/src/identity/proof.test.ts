import { ECDH } from 'node:crypto';
import { expect, test } from 'vitest';
import { authorityCertificate, DAY_MS } from './certificates.js';
import { keyFingerprint, newKey } from './keys.js';
import { certifyRequest, provenKey } from './proof.js';

const authority = await authorityCertificate({ name: 'test', key: newKey(), lifetimeMs: DAY_MS });
const key = newKey();
const request = certifyRequest(key, { authority, party: 'ada' });

test('a proof holds for one party only', () => {
  expect(keyFingerprint(provenKey(request, authority))).toBe(keyFingerprint(key));
  expect(provenKey({ ...request, party: 'bob' }, authority)).toBeUndefined();
});

test('a key keeps its fingerprint in another encoding, so a revoked one cannot pass as new', () => {
  const point = ECDH.convertKey(request.publicKey.subarray(-65), 'prime256v1', undefined, undefined, 'compressed');
  const header = Buffer.from('3039301306072a8648ce3d020106082a8648ce3d030107032200', 'hex');
  const proven = provenKey({ ...request, publicKey: Buffer.concat([header, point]) }, authority);
  expect(keyFingerprint(proven)).toBe(keyFingerprint(key));
});
