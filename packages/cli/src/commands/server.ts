import { readJobFile } from '#core';
import { hostServer } from '#server';
import type { Context, GlobalOptions } from '../context.js';
import { withDashboard } from '../dashboard.js';
import type { DashboardFlags } from '../declare/dashboard.js';
import type { FormatFlags, RuntimeFlags } from '../declare/flags.js';
import type { AuthorityFlags } from '../declare/identity.js';
import { trackingOf, type TrackerFlags } from '../declare/tracking.js';
import { searchSummary } from '../search-summary.js';
import { nextSteps, runSummary } from '../summary.js';
import { sayingWhatIsKept } from '../unfinished.js';

interface Options extends GlobalOptions, DashboardFlags, FormatFlags, RuntimeFlags, AuthorityFlags, TrackerFlags {
  readonly out: string;
  readonly listen: string;
  readonly validate?: string;
  readonly metrics?: string;
  readonly heartbeat?: number;
  readonly insecure?: boolean;
  readonly federation?: string;
  readonly publicHost?: string;
}

export async function run(
  [path]: readonly string[],
  options: Options,
  { plugins, log, print }: Context,
): Promise<void> {
  const { out, listen, validate, format, metrics, heartbeat, insecure, federation, publicHost } = options;
  const { job, within } = await readJobFile(path!, log);
  const { caCert, caKey, inviteDays, certificateDays } = options;
  const authority = caCert === undefined ? undefined : { certificate: caCert, key: caKey! };
  const security = insecure ? { insecure } : { federation, publicHost, authority, inviteDays, certificateDays };
  const steps = { model: out, data: validate, plugin: options.plugin, dataset: job.dataset.name };
  const result = await withDashboard(options, log, async (signal) => {
    const settings = { job, out, listen, security, validate, format, metrics, heartbeat, plugins, log, signal };
    const { device, threads } = options;
    const { finished } = await hostServer({ ...settings, device, threads, ...trackingOf(options) }, { inJob: within });
    return sayingWhatIsKept(steps, { print }, () => finished);
  });
  const summary = result.leaderboard ? searchSummary(result.leaderboard, out) : runSummary(result);
  print(`${summary}\n\n${nextSteps(steps)}`);
}
