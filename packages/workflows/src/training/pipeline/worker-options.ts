import { z } from 'zod';
import { checkOptions, EntenteError, OPTIONAL, parseSettings, partyName, quote, type Logger, type Plugin } from '#core';
import type { RuntimeOptions } from '#engine';
import { isLoopback, parseAddress, type Address } from '#protocol';
import type { RosterOptions } from './roster.js';

/** What `startWorker` takes. */
export interface WorkerOptions extends RuntimeOptions {
  /** `HOST:PORT`. Port 0 picks a free one. */
  readonly listen: string;
  /** Mutual TLS or, on loopback, none. `publicHost` is the name or `NAME:PORT` that the invites give. */
  readonly security:
    | { readonly insecure: true }
    | (RosterOptions & { readonly insecure?: false; readonly publicHost?: string | undefined });
  /** How many stages it runs at once, 64 by default. A party that finds it full waits. */
  readonly maxStages?: number | undefined;
  /** The layers, losses and optimizers that the parties' nets may use beside the built-in ones. */
  readonly plugins?: readonly Plugin[] | undefined;
  /** Standard error by default. */
  readonly log?: Logger | undefined;
}

const { text, texts, flag, list, other } = OPTIONAL;

export function checkWorkerOptions(options: WorkerOptions): void {
  checkOptions('startWorker', options, {
    listen: z.string(),
    security: z.looseObject({ insecure: flag }),
    maxStages: z.int().min(1).optional(),
    plugins: list,
    device: text,
    threads: other,
    log: other,
  });
  const { security } = options;
  if (security.insecure) checkOptions('startWorker.security', security, { insecure: flag });
  else
    checkOptions('startWorker.security', security, {
      insecure: flag,
      state: z.string(),
      parties: z.array(z.string()),
      reinvite: texts,
      publicHost: text,
    });
  checkSecurity(security, parseAddress(options.listen));
}

function checkSecurity(security: WorkerOptions['security'], { host }: Address): void {
  if (security.insecure) {
    if (isLoopback(host)) return;
    throw new EntenteError(
      'usage',
      `Without TLS a worker listens on loopback only, not on ${host}: activations can reveal a party's rows. Give --listen 127.0.0.1:PORT, or --party NAME in place of --insecure.`,
    );
  }
  const { parties, reinvite = [] } = security;
  if (parties.length === 0)
    throw new EntenteError(
      'usage',
      'Name each party that may use this worker, as --party NAME. For a trial on this machine, give --insecure.',
    );
  for (const party of parties) parseSettings(partyName, party, '--party', 'usage');
  // Their invites would collide where file names ignore case.
  if (new Set(parties.map((party) => party.toLowerCase())).size < parties.length)
    throw new EntenteError('usage', '--party names a party twice. Give each its own name.');
  const stranger = reinvite.find((party) => !parties.includes(party));
  if (stranger !== undefined)
    throw new EntenteError('usage', `--reinvite: ${quote(stranger)} is not given as --party. Add it.`);
}
