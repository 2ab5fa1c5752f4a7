import { existsSync } from 'node:fs';
import { jobIdentity, placed, type Checkpoint, type Job, type Logger } from '#core';
import { RunFolder } from '../folder/run-folder.js';
import { checkPartySettings, type Plan } from './plan.js';
import { readWarmStart, type WarmStart } from './warm-start.js';

/** Where a run starts from. */
export interface Origin {
  readonly folder: RunFolder;
  readonly resumed: Checkpoint | undefined;
  readonly warmStart: WarmStart | undefined;
}

/** Opens the run folder, and checks that the job is the one that it was started with. */
export async function openOrigin(plan: Plan, path: string, log: Logger): Promise<Origin> {
  const { job, partyPlugins, registry } = plan;
  const plugins = [...partyPlugins, ...plan.serverPlugins];
  let warmStart: WarmStart | undefined;
  const { folder, resumed } = await RunFolder.open({
    path,
    job,
    registry,
    log,
    bind: async (saved) => {
      if (!saved) checkPartySettings(job);
      const given = job.initial_weights;
      if (given === undefined) return { job: jobIdentity(job), plugins };
      // A run that is under way no longer needs the file that it started from.
      if (typeof saved?.job.initial_weights === 'string' && !existsSync(given)) {
        return { job: jobIdentity({ ...job, initial_weights: saved.job.initial_weights }), plugins };
      }
      warmStart = await readWarmStart(given).catch((error: unknown) => {
        throw placed('initial_weights', error);
      });
      const from = warmStart.checkpoint;
      return {
        job: jobIdentity({ ...job, initial_weights: warmStart.digest }),
        plugins,
        warm_start: from && { run_id: from.runId, round: from.round },
      };
    },
  });
  const origin = { folder, resumed, warmStart };
  // The folder keeps `bind`, which must not keep the weights.
  warmStart = undefined;
  return origin;
}

/** The job as parties see it: without the roster, and with no path of the server's. */
export function offeredJob(job: Job, { run }: RunFolder): Job {
  return { ...job, parties: [], initial_weights: run.job.initial_weights as string | undefined };
}
