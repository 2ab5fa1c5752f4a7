import { isAbsolute, relative, resolve } from 'node:path';
import {
  AuditLog,
  Cleanup,
  createLogger,
  encodeSchema,
  EntenteError,
  jobDigest,
  messageOf,
  parseJob,
  wire,
  withoutDefaults,
  type JobInput,
  type Logger,
  type Plugin,
  type TrackingOptions,
} from '#core';
import { Agreement } from '#trainers';
import { Dispatcher } from './coordination/dispatcher.js';
import { Lobby } from './coordination/lobby.js';
import { writeReport } from './dashboard/report.js';
import type { Ending } from './folder/run-folder.js';
import { listen, type Security } from './listener/listener.js';
import { Attendance } from './run/attendance.js';
import type { ServerContext } from './run/context.js';
import { openOrigin } from './run/origin.js';
import { Run, type Course, type RunResult } from './run/run.js';
import { refuseIdleSettings, ServerValidation } from './run/validation.js';
import { openSearchOrigin } from './search/origin.js';
import { planAny } from './search/plan.js';
import { Search } from './search/search.js';
import { publishStatus, restoreActivity, statusOf, type ServerStatus } from './status.js';
import { serverTrackers, Tracking } from './tracking/tracking.js';
import { UploadStore } from './updates/upload-store.js';

/** What `startServer` takes. */
export interface ServerOptions extends TrackingOptions {
  readonly job: JobInput;
  /** The run folder. If it holds an unfinished run of this job, that run resumes. */
  readonly out: string;
  /** `HOST:PORT`. Port 0 picks a free one. */
  readonly listen: string;
  /** Mutual TLS with the CA in `./federation` by default. */
  readonly security?: Security | undefined;
  /** The server's own validation data. */
  readonly validate?: string | undefined;
  /** The server's `KEY: VALUE` answers to how that file is saved, such as `decimal`. */
  readonly format?: Readonly<Record<string, string>> | undefined;
  /** The execution provider for `validate`; `cpu` by default. */
  readonly device?: string | undefined;
  /** Threads for `validate`; 1 by default. */
  readonly threads?: number | undefined;
  readonly plugins?: readonly Plugin[] | undefined;
  /** `HOST:PORT` for Prometheus. */
  readonly metrics?: string | undefined;
  /** Seconds between heartbeats; 10 by default. A peer that misses six is taken for gone. */
  readonly heartbeat?: number | undefined;
  /** Standard error by default. */
  readonly log?: Logger | undefined;
  /** Stops the run resumably. */
  readonly signal?: AbortSignal | undefined;
}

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

/** What the `entente` command knows beyond a library's caller. */
export interface Hosting {
  /** The caller runs every party itself, so all of them will come. */
  readonly simulated?: boolean;
  /** Puts the job's file and line in front of an error about it. */
  readonly inJob?: <T>(action: () => T) => T;
}

/** Starts a federation's server for one job, and returns once parties can connect. */
export function startServer(options: ServerOptions): Promise<RunningServer> {
  return hostServer(options, {});
}

export async function hostServer(options: ServerOptions, hosting: Hosting): Promise<RunningServer> {
  const cleanup = new Cleanup();
  try {
    const { context, run, digest } = await assemble(options, hosting, cleanup);
    const server = await expose({ context, run, digest }, options, cleanup).catch(async (error: unknown) => {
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

interface Assembly {
  readonly context: ServerContext;
  readonly run: Course;
  /** Of the job as it is offered. */
  readonly digest: string;
}

/** Checks the job, opens the files, and connects the parts. */
async function assemble(options: ServerOptions, hosting: Hosting, cleanup: Cleanup): Promise<Assembly> {
  const { simulated = false, inJob = <T>(action: () => T): T => action() } = hosting;
  const outerLog = options.log ?? createLogger();
  const plan = inJob(() => planAny(parseJob(options.job), options.plugins ?? []));
  const { job, registry, labels } = plan;
  checkFederationFolder(options);
  if (options.validate === undefined && !simulated) refuseIdleSettings(options);
  const trackers = serverTrackers(options.trackers);
  const tracking = await Tracking.open({ ...options, trackers, folder: options.out }, outerLog);
  const { validate: path, format, device, threads } = options;
  const validation =
    path === undefined ? undefined : await ServerValidation.open(plan, { path, format, device, threads }, outerLog);
  cleanup.add(() => validation?.close());
  const origin =
    'search' in plan
      ? await openSearchOrigin(plan, options.out, outerLog, validation?.fingerprint)
      : await openOrigin(plan, options.out, outerLog, validation?.fingerprint);
  const { folder, offered, schema, inherited, earlierSearch } = origin;
  cleanup.add(() => folder.close());
  // From here on the manifest says that the run is under way, so a failure must be put there too.
  const recorded = async <T>(step: () => T | Promise<T>): Promise<T> => {
    try {
      return await step();
    } catch (error) {
      await folder.conclude(endingOf(error));
      throw error;
    }
  };
  const audit = await recorded(() => AuditLog.open(options.out));
  cleanup.add(() => audit.close());

  const log = audit.tap(folder.log);
  if (folder.wasInterrupted) {
    log.info(`The last server of this run was interrupted. ${folder.lastGoodModel() ?? 'No round had finished.'}`);
  }
  const agreement = await recorded(() =>
    inJob(() => new Agreement({ dataset: job.dataset, task: job.task, labels, registry, inherited })),
  );
  const attendance = new Attendance(job, simulated);
  const uploads = new UploadStore(options.out);
  cleanup.add(() => uploads.close());
  const dispatcher = new Dispatcher(uploads, log);
  const { run_id: runId, warm_start: warm } = folder.run;
  const terms = {
    runId,
    jobJson: JSON.stringify(withoutDefaults(offered)),
    earlierSearch,
    plugins: [...plan.partyPlugins],
    heartbeatSeconds: options.heartbeat ?? 10,
    weighted: plan.weighted,
    warmStart: warm && { runId: warm.run_id, round: warm.round },
  };
  const offer = (): Omit<wire.Offer, 'protocol'> => {
    const schema = run.schema ?? inherited;
    return { ...terms, schema: schema && encodeSchema(schema), started: run.schema !== undefined };
  };
  const lobby = new Lobby({ roster: attendance.roster, agreement, schema, offer, dispatcher, log });
  const context = { plan, attendance, lobby, dispatcher, folder, tracking, audit, log };
  const inputs = { agreement, validation, inJob, deliverToAll: simulated };
  const run: Course = 'plan' in origin ? new Search(context, inputs, origin) : new Run(context, inputs, origin);
  await recorded(() => tracking.follow(folder));
  cleanup.add(async () => (await tracking.close()).forEach((notice) => log.warn(notice)));
  return { context, run, digest: jobDigest(offered) };
}

/** Opens the ports, and listens for the signal to stop. */
async function expose(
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
  folder.watch({ concluding: (manifest) => writeReport(folder.path, { manifest, status: status() }) });
  await restoreActivity(options.out, lobby.activity);
  cleanup.add(await publishStatus(options.out, status));
  const metrics =
    options.metrics === undefined
      ? undefined
      : await (await import('./metrics.js')).serveMetrics(options.metrics, status);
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

async function playToEnd(context: ServerContext, run: Course): Promise<RunResult> {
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
async function conclude({ folder, lobby, log }: ServerContext, error: unknown): Promise<void> {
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

function endingOf(error: unknown): Ending {
  const stopped = error instanceof EntenteError && (error.code === 'stopped' || error.code === 'disk');
  return { status: stopped ? 'stopped' : 'failed', reason: messageOf(error) };
}

function checkFederationFolder({ security = {}, out }: ServerOptions): void {
  if (security.insecure) return;
  const federation = security.federation ?? 'federation';
  const path = relative(resolve(out), resolve(federation));
  if (/^\.\.($|[\\/])/.test(path) || isAbsolute(path)) return;
  const message = `The federation folder ${federation} lies inside the run folder, and people share run folders. Give --federation a place outside ${out}.`;
  throw new EntenteError('usage', message);
}
