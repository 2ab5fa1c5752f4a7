import { counted, EntenteError } from '#core';
import type { WorkerTarget } from '#workflows';
import type { WorkerFlags } from './declare/worker.js';

/** The workers that a client's flags name. `--insecure`, which turns TLS off toward the server, does so here too. */
export function workerTargets(flags: WorkerFlags & { readonly insecure?: boolean }): WorkerTarget[] {
  const { worker: addresses = [], workerInvite: invites = [] } = flags;
  if (addresses.length + invites.length === 0 && (flags.insecureWorkers ?? flags.workerTimeout)) {
    const message = `${flags.insecureWorkers ? '--insecure-workers' : '--worker-timeout'} is for a party's workers, and it has none. Name one with --worker or --worker-invite.`;
    throw new EntenteError('usage', message);
  }
  if (invites.length === 0 && (flags.insecure ?? flags.insecureWorkers))
    return addresses.map((address) => ({ address, insecure: true }));
  if (addresses.length === 0 || addresses.length === invites.length)
    return invites.map((invite, i) => ({ invite, address: addresses[i] }));
  throw new EntenteError(
    'usage',
    `The flags give ${counted(invites.length, 'invite')} for ${counted(addresses.length, 'worker')}. Give each --worker its --worker-invite, in the same order, or --insecure-workers for a trial on this machine.`,
  );
}
