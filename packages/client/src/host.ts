import { Cleanup, type CommonJob } from '#core';
import type { Party } from './party.js';
import type { CommonPolicy } from './policy.js';
import type { PartyWorkflow } from './workflow.js';

/** What the program around a client tells it: which kinds of job there are, and what those need beside a `Party`. */
export interface WorkflowHost extends Pick<Party, 'registry' | 'dataPaths' | 'builtInFlags'> {
  readonly workflowOf: (job: CommonJob) => PartyWorkflow;
  /** Checks the common keys and those of every kind. */
  readonly parsePolicy: (input: unknown) => CommonPolicy;
  /** Called once, under the state folder's lock. What it gives is added to the party that the workflows see. */
  readonly openServices: (cleanup: Cleanup) => Promise<object>;
  /** The run in this folder has completed. */
  readonly onCompleted: (folder: string | undefined) => Promise<void>;
  /** The party's part in a run has ended early. */
  readonly onFailed: (error: unknown) => Promise<void>;
}
