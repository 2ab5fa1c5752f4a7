import { EntenteError, messageOf } from '#core';
import { wire } from '#protocol';
import { ValidationDataError, type Course, type Ending, type RunResult, type ServerContext } from '#workflows';

export async function playToEnd(context: ServerContext, run: Course): Promise<RunResult> {
  let result: RunResult;
  try {
    result = await run.play();
  } catch (error) {
    await conclude(context, error);
    throw error;
  }
  context.log.debug('The run completed.', { event: 'ended' });
  await context.folder.conclude({ status: 'completed', reason: context.folder.progress?.record.stop_reason });
  context.lobby.end({ outcome: wire.Outcome.OUTCOME_COMPLETED, reason: '' });
  return result;
}

/** Records a run that did not complete, and tells the parties. */
export async function conclude({ folder, lobby, log }: ServerContext, error: unknown): Promise<void> {
  const code = error instanceof EntenteError ? error.code : undefined;
  const ending = endingOf(error);
  const stopped = ending.status === 'stopped';
  await folder.conclude(ending);
  // A message about the server's own data can quote a cell, and an unexpected one can hold anything.
  const cause = code === undefined || code === 'data' ? "The server's log says why." : messageOf(error);
  const reason = `${cause} ${folder.lastGoodModel() ?? ''}`.trimEnd();
  log.debug(`The run ${ending.status}. ${reason}`, { event: 'ended' });
  lobby.end({ outcome: stopped ? wire.Outcome.OUTCOME_STOPPED : wire.Outcome.OUTCOME_FAILED, reason });
}

export function endingOf(error: unknown): Ending {
  const stopped = error instanceof EntenteError && (error.code === 'stopped' || error.code === 'disk');
  // The reason goes into the report and to trackers.
  const reason =
    error instanceof ValidationDataError
      ? "The server's validation data could not be used. The command's error says why."
      : messageOf(error);
  return { status: stopped ? 'stopped' : 'failed', reason };
}
