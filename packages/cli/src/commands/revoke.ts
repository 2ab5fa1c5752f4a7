import { revokeParty } from '#server';
import type { Context } from '../context.js';

/** `entente revoke`. */
export async function run(
  [party = '']: readonly string[],
  { federation }: { readonly federation: string },
  { log }: Context,
): Promise<void> {
  await revokeParty(party, { federation });
  log.info(
    `Revoked ${party}. Its key and its invite no longer work. "entente invite ${party}" lets it back with a new key.`,
  );
}
