import { randomUUID } from 'node:crypto';
import { Cleanup } from '#core';
import { checkMonitoring, checkServerOptions } from './check-options.js';
import { assemble } from './hosting/assemble.js';
import { conclude, playToEnd } from './hosting/ending.js';
import { expose, type RunningServer } from './hosting/expose.js';
import type { Hosting, ServerOptions } from './options.js';

/** What a simulation's parties give, since any user of the machine could join on loopback under a party's name. */
export const SIMULATION_PASS = randomUUID();

/** Starts a federation's server for one job, and returns once parties can connect. */
export async function startServer(options: ServerOptions): Promise<RunningServer> {
  checkServerOptions(options);
  return hostServer(options, {});
}

export async function hostServer(options: ServerOptions, hosting: Hosting): Promise<RunningServer> {
  checkMonitoring(options);
  const cleanup = new Cleanup();
  try {
    const assembly = await assemble(options, hosting, cleanup);
    const { context, run } = assembly;
    const security = hosting.simulated ? { ...options.security, pass: SIMULATION_PASS } : options.security;
    const server = await expose(assembly, { ...options, security }, cleanup).catch(async (error: unknown) => {
      await conclude(context, error);
      throw error;
    });
    const finished = playToEnd(context, run).finally(() => cleanup.run());
    // The caller may look at it only later.
    finished.catch(() => undefined);
    return { ...server, finished };
  } catch (error) {
    await cleanup.run();
    throw error;
  }
}
