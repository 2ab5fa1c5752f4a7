// The entry point of a process that `simulate` starts, for parties or a worker. Its arguments are the --plugin modules.
import { allowWiderHeap, EntenteError, loggerFrom, messageOf, SILENT } from '#core';
import type { Span } from '#engine';
import { runParty, startWorker } from '#workflows';
import { loadPlugins } from '../plugins.js';
import type { ChildMessage, ChildRequest } from './messages.js';

allowWiderHeap();
const plugins = loadPlugins(process.argv.slice(2));
// Each request reports the failure.
plugins.catch(() => undefined);

function report(message: ChildMessage): void {
  if (process.connected) process.send!(message, undefined, undefined, () => undefined);
}

/** Gives a worker's address. Its parties tell of whatever goes wrong there. */
async function perform({ id, task }: ChildRequest): Promise<string> {
  if ('worker' in task) return (await startWorker({ ...task.worker, plugins: await plugins, log: SILENT })).address;
  const log = loggerFrom((level, message, fields) => {
    // The server already tells of joins and rounds.
    if (fields?.event === undefined) report({ type: 'log', id, level, message });
  });
  const sharedProfile = task.profiled ? { add: (span: Span) => report({ type: 'span', id, span }) } : undefined;
  await runParty({ ...task.party, simulated: true, plugins: await plugins, log, sharedProfile });
  return '';
}

async function serve(request: ChildRequest): Promise<void> {
  const { id } = request;
  try {
    report({ type: 'done', id, address: await perform(request) });
  } catch (error) {
    if (error instanceof EntenteError) report({ type: 'failed', id, code: error.code, message: error.message });
    else
      report({
        type: 'failed',
        id,
        code: undefined,
        message: (error instanceof Error && error.stack) || messageOf(error),
      });
  }
}

/** Exiting would wait for a compute thread that is inside the runtime, and then abort. */
function die(): void {
  process.kill(process.pid, 'SIGKILL');
}

process.on('message', (request: ChildRequest) => void serve(request));
// A party must not outlive its simulation, however that ends. Whatever it has announced is already saved.
process.on('disconnect', die);
if (!process.connected) die();
// Ctrl-C reaches the whole process group, and the simulation stops its parties through the server.
process.on('SIGINT', () => undefined).on('SIGTERM', () => undefined);
