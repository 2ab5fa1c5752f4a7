import { mkdirSync, mkdtempSync, rmSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { join } from 'node:path';
import { expect, onTestFinished, test, vi } from 'vitest';
import { authorityCertificate, DAY_MS, issueCertificate, keyFingerprint, newKey } from '#protocol';
import { RevokedKeys } from '../identity/revoked-keys.js';
import { IdentitySigner } from './signer.js';

async function peers() {
  const state = mkdtempSync(join(tmpdir(), 'entente-signer-'));
  mkdirSync(join(state, 'identity'));
  onTestFinished(() => (vi.useRealTimers(), rmSync(state, { recursive: true })));
  const [caKey, key] = [newKey(), newKey()];
  const authority = await authorityCertificate({ name: 'CA', key: caKey, lifetimeMs: 365 * DAY_MS });
  const issue = () =>
    issueCertificate({ key: caKey, certificate: authority }, { name: 'bob', key, lifetimeMs: 30 * DAY_MS });
  const certificate = await issue();
  const signer = new IdentitySigner(() => ({ key, certificate, authority }), undefined);
  const revoked = new RevokedKeys(state);
  await revoked.add([]);
  const accepts = ({ raw }, list = revoked) => signer.peer('bob', raw, list)('hello', signer.sign('hello'));
  return { state, key, certificate, issue, revoked, accepts };
}

test("a peer's certificate counts only within its dates, however often it has counted before", async () => {
  const { certificate, issue, accepts } = await peers();
  const now = Date.now();
  const inDays = (days) => vi.useFakeTimers({ toFake: ['Date'], now: now + days * DAY_MS });
  expect(accepts(certificate)).toBe(true);
  inDays(-0.9);
  expect(accepts(certificate)).toBe(true);
  for (const days of [-1.1, 30.1]) {
    inDays(days);
    expect(() => accepts(certificate)).toThrow(/its peer "bob" is valid only from/);
  }
  expect(accepts(await issue())).toBe(true);
});

test('a key that was once called revoked never counts again', async () => {
  const { state, key, certificate, issue, revoked, accepts } = await peers();
  expect(accepts(certificate)).toBe(true);
  await revoked.add([keyFingerprint(key)]);
  expect(() => accepts(certificate)).toThrow(/has been revoked/);
  const [afterRestart, renewed] = [new RevokedKeys(state), await issue()];
  await afterRestart.add([]);
  expect(() => accepts(renewed, afterRestart)).toThrow(/has been revoked/);
  await expect(afterRestart.add(['no fingerprint'])).rejects.toThrow(/not sound/);
});
