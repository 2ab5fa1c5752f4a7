import { EntenteError, messageOf } from '#core';
import { wire } from '#protocol';
import type { Assembly } from './assemble.js';
import { endingOf } from './failure.js';

export async function runToEnd<Result>(assembly: Assembly, server: () => Promise<Result>): Promise<Result> {
  let result: Result;
  try {
    result = await server();
  } catch (error) {
    await abortRun(assembly, error);
    throw error;
  }
  assembly.dispatcher.stop(new EntenteError('stopped', 'The run has completed, and asks nothing more.'));
  assembly.log.debug('The run completed.', { event: 'ended' });
  await assembly.store.conclude({ status: 'completed' });
  assembly.clients.end({ outcome: wire.Outcome.OUTCOME_COMPLETED, reason: '' });
  return result;
}

/** Records a run that did not complete, and tells the parties. */
export async function abortRun({ store, clients, dispatcher, log }: Assembly, error: unknown): Promise<void> {
  // A workflow may have other questions open, whose timers would keep the process alive.
  dispatcher.stop(error);
  const code = error instanceof EntenteError ? error.code : undefined;
  const ending = endingOf(error);
  const stopped = ending.status === 'stopped';
  await store.conclude(ending);
  // A message about the server's own data can quote a cell, and an unexpected one can hold anything.
  const cause = code === undefined || code === 'data' ? "The server's log says why." : messageOf(error);
  const reason = `${cause} ${store.describeKept() ?? ''}`.trimEnd();
  log.debug(`The run ${ending.status}. ${reason}`, { event: 'ended' });
  clients.end({ outcome: stopped ? wire.Outcome.OUTCOME_STOPPED : wire.Outcome.OUTCOME_FAILED, reason });
}
