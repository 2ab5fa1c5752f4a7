import type { Logger } from '#core';
import type { AuditLog } from '#protocol';
import type { Attendance, Dispatcher, Lobby, Questions } from '#server';
import type { RunFolder } from '../folder/training-folder.js';
import type { Plan } from './plan.js';
import type { Tracking } from './tracking/tracking.js';

/** What every stage of a run works with. */
export interface RunContext {
  readonly plan: Plan;
  readonly attendance: Attendance;
  readonly lobby: Lobby;
  readonly dispatcher: Questions;
  readonly folder: RunFolder;
  readonly tracking: Tracking;
  readonly audit: AuditLog;
  /** The fingerprints of the keys that are void. The listener fills this in, and without TLS there are none. */
  readonly revocations: { current: () => readonly string[] };
  /** Writes to the run's log and to its audit log as well. */
  readonly log: Logger;
}

/** The context of the server as a whole. Each configuration of a search has a `RunContext` of its own. */
export interface ServerContext extends RunContext {
  readonly dispatcher: Dispatcher;
}
