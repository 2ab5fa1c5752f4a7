import { conflict, EntenteError, readJobFile } from '#core';
import type { Context, GlobalOptions } from '../context.js';
import { monitoringOf, withDashboard, type DashboardFlags } from '../dashboard.js';
import { partySettings, type PartyFlags } from '../party-flags.js';
import { searchSummary } from '../search-summary.js';
import { needsWorkers, partyNames, simulatedParties, type PartyListFlags } from '../simulation/parties.js';
import { PartyPool } from '../simulation/party-pool.js';
import { nextSteps, runSummary } from '../summary.js';
import { simulatedTrackingOf, trackingOf, type TrackerFlags } from '../tracker-flags.js';
import { reportingUnfinishedRun } from '../unfinished.js';

interface Options extends GlobalOptions, DashboardFlags, PartyFlags, PartyListFlags, TrackerFlags {
  readonly out: string;
  readonly validate?: string;
  readonly baselines?: boolean;
  readonly workers?: number;
  readonly profile?: string;
}

export async function run(
  [path = '']: readonly string[],
  options: Options,
  { plugins, log, print }: Context,
): Promise<void> {
  const { out, validate, baselines, dataFormat, plugin = [] } = options;
  if (baselines && validate === undefined) {
    throw new EntenteError('usage', '--baselines compares the models on one file. Give it as --validate PATH.');
  }
  const names = partyNames(options);
  const tracking = trackingOf(options);
  const settings = { ...partySettings(options), ...simulatedTrackingOf(options) };
  const { job, within: inJob } = await readJobFile(path, log);
  if (baselines && job.privacy) throw conflict('privacy', 'baselines');
  if (baselines && job.search) throw conflict('search', 'baselines');
  if (baselines && job.rounds === 0) throw conflict('evaluation', 'baselines');
  if (options.workers !== undefined && !names.some((name) => needsWorkers(job, name))) {
    const message =
      "--workers is for a pipeline, and no party's trainer cuts the net. Leave it out, or set trainer.name to pipeline.";
    throw new EntenteError('usage', message);
  }
  const steps = { model: out, data: validate, dataFormat, plugin, dataset: job.dataset.name };
  const trace =
    options.profile === undefined ? undefined : new (await import('#client')).TraceFile(options.profile, log);
  const pool = new PartyPool(names.length, plugin, { workers: options.workers, trace });
  try {
    const summary = await withDashboard(options, log, async (signal) => {
      const members = await simulatedParties(options, job.seed);
      const simulation = {
        job,
        inJob,
        members,
        settings,
        ...tracking,
        pool,
        out,
        validate,
        ...(await monitoringOf(options)),
        plugins,
        log,
        signal,
      };
      const { simulate } = await import('../simulation/simulation.js');
      const result = await reportingUnfinishedRun(steps, { print }, () => simulate(simulation));
      if (result.leaderboard) return searchSummary(result.leaderboard, out);
      if (!baselines) return runSummary(result);
      const { trainAlone } = await import('../simulation/baselines.js');
      return runSummary(result, await trainAlone(simulation, result));
    });
    print(`${summary}\n\n${nextSteps(steps)}`);
  } finally {
    await pool.close();
    trace?.close();
  }
}
