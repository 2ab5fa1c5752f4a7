import { z } from 'zod';
import { Cleanup, type CommonJob, type Logger, type PluginVersion } from '#core';
import type { RunContext } from './context.js';
import type { DataRules } from './coordination/client-manager.js';
import type { RunStore } from './folder/run-store.js';
import type { HostStatus, RunGauge } from './status.js';

/** The server's half of a kind of job. */
export interface ServerWorkflow<Run extends OpenRun = OpenRun, Result = unknown> {
  /** Checks the job and opens its folder, before the server listens. */
  open(setup: RunSetup): Promise<Run>;
  server(context: RunContext, run: Run): Promise<Result>;
}

export interface RunSetup {
  readonly job: CommonJob;
  readonly out: string;
  /** The caller runs every party itself, so all of them will come. */
  readonly simulated: boolean;
  readonly log: Logger;
  /** Runs once the server has ended. */
  readonly cleanup: Cleanup;
}

/** What a workflow tells the server of the run that it has opened. */
export interface OpenRun<Progress extends object = object> {
  readonly store: RunStore;
  /** The job as parties see it: with no path of the server's. */
  readonly offered: CommonJob;
  /** The users' plugins that each party must have. */
  readonly plugins: readonly PluginVersion[];
  /** What else every party is told before it joins. */
  readonly details?: object | undefined;
  /** Checks what each party says of itself as it joins. */
  readonly joinDetails?: z.ZodType | undefined;
  /** Set if parties describe their data, and are admitted once it fits. */
  readonly data?: DataRules | undefined;
  /** Whether the job would still be accepted with a `min_parties` that does without one more party. */
  allowsLowerQuorum(): boolean;
  /** Its part of the server's status. */
  progress(): Progress;
  gauges(progress: Progress): readonly RunGauge[];
  /** Called before the server listens. */
  serving?(status: () => HostStatus & Progress): void;
}
