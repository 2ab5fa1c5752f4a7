import { mkdirSync, readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SILENT } from '#core';
import { authorityCertificate, DAY_MS, newKey, writeNewInvite } from '#protocol';
import { scratch } from '../../../../test/support/scratch.js';
import { Identity } from './identity.js';

test('a key that a kill left half-written is removed', async () => {
  const [state, invite] = [scratch(), join(scratch(), 'north.invite')];
  const authority = await authorityCertificate({ name: 'test', key: newKey(), lifetimeMs: DAY_MS });
  const server = { host: '127.0.0.1', port: 7443 };
  await writeNewInvite(invite, { party: 'north', server, authority, lifetimeMs: DAY_MS });
  mkdirSync(join(state, 'identity'));
  writeFileSync(join(state, 'identity', 'party.key.01234567.unfinished'), 'half');
  await Identity.open({ invite, state, log: SILENT });
  expect(readdirSync(join(state, 'identity'))).toEqual(['party.key']);
});
