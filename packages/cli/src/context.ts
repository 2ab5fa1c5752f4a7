import { allowWiderHeap, EntenteError, messageOf, type Logger, type Plugin } from '#core';
import { loadPlugins } from './plugins.js';
import { openTerminal, type LogFlags } from './terminal.js';

export interface GlobalOptions extends LogFlags {
  readonly plugin?: readonly string[];
}

/** What every command gets. */
export interface Context {
  readonly plugins: readonly Plugin[];
  readonly log: Logger;
  /** Writes a result to standard output, below any progress bar. */
  readonly print: (text: string) => void;
}

/** Runs a command, and turns its failure into one message and an exit code. */
export async function withContext(options: GlobalOptions, run: (context: Context) => Promise<void>): Promise<void> {
  allowWiderHeap();
  const terminal = openTerminal(options);
  const { log, print } = terminal;
  try {
    await run({ log, print, plugins: await loadPlugins(options.plugin ?? []) });
  } catch (error) {
    terminal.endBar();
    const expected = error instanceof EntenteError;
    // Anything else is a fault in Entente or in a plugin, and its stack says where.
    const text = !expected && error instanceof Error ? (error.stack ?? error.message) : messageOf(error);
    log.error(text, { code: expected ? error.code : 'failed' });
    process.exitCode = expected ? error.exitCode : 1;
  } finally {
    terminal.endBar();
  }
}
