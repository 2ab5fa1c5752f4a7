import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { EntenteError } from '#core';
import { PARTY_FILE } from '#protocol';
import type { Context } from '../context.js';
import { untilStopped } from '../signals.js';
import { trackingOf, type PartyTrackerFlags, type TrackerFlags } from '../tracker-flags.js';

/** Nothing else is waiting, and a tracker that is down is given up on long before. */
const WAIT_SECONDS = 86_400;

export async function run(
  [folder = '']: readonly string[],
  flags: TrackerFlags & PartyTrackerFlags,
  { plugins, log, print }: Context,
): Promise<void> {
  const { trackers = {}, trackerWait = WAIT_SECONDS } = trackingOf(flags);
  if (!Object.values(trackers).some(Boolean)) {
    throw new EntenteError('usage', 'Say where the run is to go: --mlflow, --tensorboard or --tracker NAME.');
  }
  const track = existsSync(join(folder, PARTY_FILE))
    ? (await import('#workflows')).trackParty
    : (await import('#workflows')).trackRun;
  const { trackPrivate } = flags;
  const behind = await untilStopped((signal) =>
    track({ folder, trackers, trackerWait, trackPrivate, plugins, signal }, log),
  );
  if (behind.length > 0) throw new EntenteError('network', behind.join('\n'));
  print(`The trackers are up to date with ${folder}.`);
}
