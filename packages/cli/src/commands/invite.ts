import { inviteParty } from '#server';
import type { Context } from '../context.js';

/** `entente invite`. */
export async function run(
  [party = '']: readonly string[],
  { federation, inviteDays }: { readonly federation: string; readonly inviteDays?: number },
  { log, print }: Context,
): Promise<void> {
  const { path, expires, enrolled } = await inviteParty(party, { federation, inviteDays });
  log.info(`Send this file to ${party}, privately. It enrols one key, until ${expires}, and voids any unused invite.`);
  if (enrolled) {
    log.warn(
      `${party}'s present key works until another uses this invite. If it may be stolen, revoke ${party} and invite it again.`,
    );
  }
  print(path);
}
