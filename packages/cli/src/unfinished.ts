import { counted } from '#core';
import type { Context } from './context.js';
import { nextSteps, type NextSteps } from './summary.js';

/** Runs `training`. If the run in `steps.model` then stops or fails, this prints what is left of it, before the error. */
export async function reportingUnfinishedRun<T>(
  steps: NextSteps,
  { print }: Pick<Context, 'print'>,
  training: () => Promise<T>,
): Promise<T> {
  const began = new Date().toISOString();
  try {
    return await training();
  } catch (error) {
    const run = await (await import('#workflows')).readStatus(steps.model).catch(() => undefined);
    // A command that was refused the folder has ended no run.
    if (run?.last_model && run.status !== 'completed' && (run.end_time ?? '') >= began) {
      const { round } = run.last_model;
      const best = run.best_model ? `, and the best is round ${run.best_model.round}` : '';
      const choice = run.default_model === 'best' ? ' The folder stands for the best; --last gives the other.' : '';
      const head = `The run ${run.status} after ${round} of ${counted(run.rounds ?? round, 'round')}.`;
      print(`${head} Its last good model is that of round ${round}${best}.${choice}\n\n${nextSteps(steps)}\n`);
    }
    throw error;
  }
}
