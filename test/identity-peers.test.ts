import { X509Certificate } from 'node:crypto';
import { cpSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { inviteParty, revokeParty } from 'entente/server';
import { federation, historyOf, ISLANDS } from './support/federation.js';
import { SECOND_IN_DAYS } from './support/identity.js';

function secured(settings = {}) {
  const site = federation();
  const security = { federation: join(site.folder, 'federation') };
  const invited = (name) => ({ target: { invite: join(security.federation, 'invites', `${name}.invite`) } });
  return { site, security, invited, options: { security: { ...security, ...settings } } };
}

test("peers refuse a revoked key that the server has taken back from an old copy of its federation's folder", async () => {
  const { site, security, invited, options } = secured();
  await site.run({ rounds: 1 }, options, invited);
  const folders = [security.federation, join(site.stateOf('dream'), 'identity')];
  for (const folder of folders) cpSync(folder, `${folder}.old`, { recursive: true });
  await revokeParty('dream', security);
  await inviteParty('dream', security);
  await site.run({ rounds: 2 }, options, invited);

  for (const folder of folders) {
    rmSync(folder, { recursive: true });
    cpSync(`${folder}.old`, folder, { recursive: true });
  }
  await expect(site.run({ rounds: 3 }, options, invited)).rejects.toThrow(/key of its peer "dream" has been revoked/);
  expect(historyOf(site.out)).toHaveLength(2);

  await revokeParty('dream', security);
  await inviteParty('dream', security);
  expect((await site.run({ rounds: 3 }, options, invited)).last.parties).toEqual(ISLANDS);
});

test('a masked run goes on after the certificates that it began with have expired', async () => {
  const { site, invited, options } = secured({ certificateDays: 4 * SECOND_IN_DAYS });
  const server = await site.serve({ rounds: 1e6 }, options);
  for (const name of ISLANDS) site.party(name, invited(name));
  await server.log.says(/Round 1\//);
  const expiryOf = (name) =>
    Date.parse(new X509Certificate(readFileSync(join(site.stateOf(name), 'identity/party.crt'))).validTo);
  const expired = Math.max(...ISLANDS.map(expiryOf));
  let roundsSince = 0;
  const wentOn = new Promise((resolve) =>
    server.log.on(/Round \d+\//, () => Date.now() > expired && ++roundsSince === 2 && resolve('went on')),
  );
  expect(await Promise.race([wentOn, server.failure])).toBe('went on');
});
