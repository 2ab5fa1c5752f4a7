import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../../../test/support/scratch.js';
import { openContacts } from './contacts.js';

test('a worker on another machine needs an invite, and the invite must exist', async () => {
  const state = scratch();
  await expect(openContacts([{ address: 'big.invalid:7500', insecure: true }], state)).rejects.toThrow(/without TLS/);
  await expect(openContacts([{ invite: join(state, 'lost.invite') }], state)).rejects.toThrow(/no file .*lost.invite/);
});
