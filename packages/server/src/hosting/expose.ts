import { EntenteError, type Cleanup } from '#core';
import { dropSamples, type RunResult } from '#workflows';
import { listen } from '../listener/listener.js';
import type { ServerOptions } from '../options.js';
import { publishStatus, restoreActivity, statusOf, type ServerStatus } from '../status.js';
import type { Assembly } from './assemble.js';

/** A server that parties can connect to. */
export interface RunningServer {
  /** With the real port. */
  readonly address: string;
  /** The invite file of each party that has not enrolled yet. */
  readonly invites: ReadonlyMap<string, string>;
  readonly metricsAddress: string | undefined;
  status(): ServerStatus;
  /** Settles once everything is saved and closed. It rejects if the run stopped or failed. */
  readonly finished: Promise<RunResult>;
}

/** Opens the ports, and listens for the signal to stop. */
export async function expose(
  { context, run, digest }: Assembly,
  options: ServerOptions,
  cleanup: Cleanup,
): Promise<Omit<RunningServer, 'finished'>> {
  const { plan, lobby, dispatcher, folder, audit, log } = context;
  const { signal } = options;
  const stop = (): void => {
    const resumable = new EntenteError(
      'stopped',
      'The server was told to stop. Run the same commands again to resume.',
    );
    dispatcher.stop(signal?.reason instanceof EntenteError ? signal.reason : resumable);
  };
  if (signal?.aborted) stop();
  signal?.addEventListener('abort', stop);
  cleanup.add(() => signal?.removeEventListener('abort', stop));

  const status = (): ServerStatus => ({ ...statusOf(context, digest), ...run.progress?.() });
  if (!options.showSamples) dropSamples(folder);
  const { writeReport } = await import('#dashboard');
  folder.watch({ concluding: (manifest) => writeReport(folder.path, { manifest, status: status() }) });
  await restoreActivity(options.out, lobby.activity);
  cleanup.add(await publishStatus(options.out, status));
  const metrics =
    options.metrics === undefined
      ? undefined
      : await (await import('../metrics.js')).serveMetrics(options.metrics, options.metricsToken, status);
  cleanup.add(() => metrics?.close());
  const listener = await listen({
    address: options.listen,
    security: options.security ?? {},
    parties: plan.job.parties,
    log,
    onSession: (call, certified) => lobby.accept(call, certified),
    onRevoked: (party) =>
      lobby.refuse(
        party,
        'identity',
        "Its key has been revoked or replaced. Ask the server's operator for a new invite.",
      ),
  });
  cleanup.add(() => listener.close());
  audit.signWith(listener.credentials);
  context.revocations.current = () => listener.revokedKeys(plan.job.parties);
  const { address, invites } = listener;
  const secured = options.security?.insecure ? 'without TLS' : 'with mutual TLS';
  log.info(`Listening on ${address} ${secured}, for the job ${digest}.`, {
    event: 'listening',
    address,
    run: folder.run.run_id,
    job: digest,
  });
  if (options.security?.insecure && plan.job.secure_aggregation) {
    log.warn(
      'Without TLS the keys of secure aggregation are unsigned, so it hides updates only from a server and a network that keep to the protocol.',
      { event: 'unsigned' },
    );
  }
  if (metrics)
    log.info(`Metrics are at http://${metrics.address}/metrics.`, { event: 'metrics', address: metrics.address });
  return { address, invites, metricsAddress: metrics?.address, status };
}
