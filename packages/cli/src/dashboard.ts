import { createReadStream } from 'node:fs';
import { buffer } from 'node:stream/consumers';
import { fileError, type Logger } from '#core';
import { serveDashboard } from '#server';
import type { DashboardFlags } from './declare/dashboard.js';
import { untilStopped } from './signals.js';

/** More than any token. */
const MOST_TOKEN_BYTES = 4096;

/** Never a flag's own value, which every user of the machine could read in the process list. */
export async function dashboardToken(file: string | undefined): Promise<string | undefined> {
  if (file === undefined) return process.env.ENTENTE_DASHBOARD_TOKEN || undefined;
  const bytes = await buffer(createReadStream(file, { end: MOST_TOKEN_BYTES })).catch((error: unknown) => {
    throw fileError('usage', file, error);
  });
  // A token is ASCII, so this also reads the UTF-16 that PowerShell writes, and passes over a byte order mark.
  return bytes
    .toString('latin1')
    .replace(/^(\xef\xbb\xbf|\xff\xfe|\xfe\xff)|\0/g, '')
    .trim();
}

/** Like `untilStopped`, and serves the run's dashboard meanwhile if the flags ask for it. */
export async function withDashboard<T>(
  flags: DashboardFlags & { readonly out: string },
  log: Logger,
  action: (signal: AbortSignal) => Promise<T>,
): Promise<T> {
  if (!flags.dashboard) return untilStopped(action);
  const token = await dashboardToken(flags.dashboardTokenFile);
  const dashboard = await serveDashboard({ folder: flags.out, listen: flags.dashboardListen, token, log });
  log.info(`The dashboard is at ${dashboard.url}`, { event: 'dashboard', url: dashboard.url });
  try {
    return await untilStopped(action);
  } finally {
    await dashboard.close();
  }
}
