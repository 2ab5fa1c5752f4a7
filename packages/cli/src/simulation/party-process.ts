// The entry point of a process that `simulate` starts. Its arguments are the --plugin modules.
import { runParty } from '#client';
import { EntenteError, loggerFrom, messageOf } from '#core';
import { loadPlugins } from '../plugins.js';
import type { Order, Report } from './messages.js';

const plugins = loadPlugins(process.argv.slice(2));
// Each order reports the failure.
plugins.catch(() => undefined);

function report(message: Report): void {
  if (process.connected) process.send!(message, undefined, undefined, () => undefined);
}

async function serve({ id, options }: Order): Promise<void> {
  const log = loggerFrom((level, message, fields) => {
    // The server already tells of joins and rounds.
    if (fields?.event === undefined) report({ type: 'log', id, level, message });
  });
  try {
    await runParty({ ...options, plugins: await plugins, log });
    report({ type: 'done', id });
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

process.on('message', (order: Order) => void serve(order));
// A party must not outlive its simulation, however that ends. Whatever it has announced is already saved.
process.on('disconnect', () => process.exit());
if (!process.connected) process.exit();
// Ctrl-C reaches the whole process group, and the simulation stops its parties through the server.
process.on('SIGINT', () => undefined).on('SIGTERM', () => undefined);
