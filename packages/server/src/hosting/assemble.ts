import {
  createLogger,
  jobDigest,
  parseJob,
  parseSettings,
  seconds,
  VERSION,
  withoutDefaults,
  type Cleanup,
} from '#core';
import { Agreement } from '#data';
import { AuditLog, encodeSchema, type wire } from '#protocol';
import {
  openOrigin,
  openSearchOrigin,
  planAny,
  refuseIdleSettings,
  Run,
  Search,
  serverTrackers,
  ServerValidation,
  Tracking,
  type Course,
  type ServerContext,
} from '#workflows';
import { Lobby } from '../coordination/client-manager.js';
import { Dispatcher } from '../coordination/dispatcher.js';
import { Attendance } from '../coordination/roster.js';
import { refuseFederationInside } from '../identity/federation.js';
import type { Hosting, ServerOptions } from '../options.js';
import { UploadStore } from '../uploads/upload-store.js';
import { endingOf } from './ending.js';

export interface Assembly {
  readonly context: ServerContext;
  readonly run: Course;
  /** Of the job as it is offered. */
  readonly digest: string;
}

/** Checks the job, opens the files, and connects the parts. */
export async function assemble(options: ServerOptions, hosting: Hosting, cleanup: Cleanup): Promise<Assembly> {
  const { simulated = false, inJob = <T>(action: () => T): T => action() } = hosting;
  const outerLog = options.log ?? createLogger();
  const heartbeatSeconds = parseSettings(seconds.default(10), options.heartbeat, 'heartbeat', 'usage');
  const plan = inJob(() => planAny(parseJob(options.job), options.plugins ?? []));
  const { job, registry, labels } = plan;
  if (!options.security?.insecure) refuseFederationInside(options.out, options.security);
  if (options.validate === undefined && !simulated) refuseIdleSettings(options);
  const trackers = serverTrackers(options.trackers);
  const tracking = await Tracking.open({ ...options, trackers, folder: options.out }, outerLog);
  const { validate: path, format, device, threads, showSamples } = options;
  const validation =
    path === undefined
      ? undefined
      : await ServerValidation.open(plan, { path, format, device, threads, showSamples }, outerLog);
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
    inJob(
      () => new Agreement({ dataset: job.dataset, task: job.task, labels, registry, inherited, dealt: hosting.dealt }),
    ),
  );
  const attendance = new Attendance(plan, simulated);
  const uploads = new UploadStore(options.out);
  cleanup.add(() => uploads.close());
  const dispatcher = new Dispatcher(uploads, log);
  const { run_id: runId, warm_start: warm } = folder.run;
  const terms = {
    runId,
    ententeVersion: VERSION,
    jobJson: JSON.stringify(withoutDefaults(offered)),
    earlierSearch,
    plugins: [...plan.partyPlugins],
    heartbeatSeconds,
    weighted: plan.weighted,
    warmStart: warm && { runId: warm.run_id, round: warm.round },
  };
  const offer = (): Omit<wire.Offer, 'protocol'> => {
    const schema = run.schema ?? inherited;
    return { ...terms, schema: schema && encodeSchema(schema), started: run.schema !== undefined };
  };
  const lobby = new Lobby({ roster: attendance.roster, agreement, schema, offer, dispatcher, log });
  const revocations = { current: (): readonly string[] => [] };
  const context = { plan, attendance, lobby, dispatcher, folder, tracking, audit, revocations, log };
  const inputs = { agreement, validation, inJob, deliverToAll: simulated };
  const run: Course = 'plan' in origin ? new Search(context, inputs, origin) : new Run(context, inputs, origin);
  await recorded(() => tracking.follow(folder));
  cleanup.add(async () => (await tracking.close()).forEach((notice) => log.warn(notice)));
  return { context, run, digest: jobDigest(offered) };
}
