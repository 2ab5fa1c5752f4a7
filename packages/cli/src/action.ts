import type { Command } from 'commander';
import type { Context, GlobalOptions } from './context.js';

type Run<Options> = (args: readonly string[], options: Options, context: Context) => Promise<void>;

/** A command's handler. Its module is loaded only when it runs, so that `--help` answers at once. */
export function action<Options>(load: () => Promise<{ run: Run<Options> }>): (this: Command) => Promise<void> {
  return async function () {
    const options = this.optsWithGlobals<Options & GlobalOptions>();
    const { withContext } = await import('./context.js');
    await withContext(options, async (context) => (await load()).run(this.args, options, context));
  };
}
