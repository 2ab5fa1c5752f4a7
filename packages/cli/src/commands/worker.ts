import { once } from 'node:events';
import { startWorker } from '#workflows';
import type { Context } from '../context.js';
import type { RuntimeFlags } from '../declare/flags.js';
import { untilStopped } from '../signals.js';

interface Options extends RuntimeFlags {
  readonly listen: string;
  readonly insecure?: boolean;
  readonly state: string;
  readonly party?: readonly string[];
  readonly reinvite?: readonly string[];
  readonly publicHost?: string;
  readonly maxStages?: number;
}

/** `entente worker`. */
export async function run(_: readonly string[], options: Options, { plugins, log }: Context): Promise<void> {
  const { listen, device, threads, maxStages, insecure, state, party: parties = [], reinvite, publicHost } = options;
  const security = insecure ? { insecure } : { state, parties, reinvite, publicHost };
  await untilStopped(async (signal) => {
    const worker = await startWorker({ listen, security, device, threads, maxStages, plugins, log });
    if (!signal.aborted) await once(signal, 'abort');
    await worker.close();
  });
}
