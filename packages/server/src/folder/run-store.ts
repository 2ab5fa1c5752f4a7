import type { Ending, LogFields, Logger } from '#core';

/** Where a run keeps its steps, and how it ended. */
export interface RunStore<Step = unknown> {
  readonly runId: string;
  /** Writes to the run's log file as well. */
  readonly log: Logger;
  /** Whether the process that had the folder before went without saying how the run ended. */
  readonly wasInterrupted: boolean;
  readonly hasSteps: boolean;
  /** Resolves once the step is on the disk. It calls `attest` before the step counts, and gives up if that throws. */
  commit(step: Step, attest: Attest): Promise<void>;
  conclude(ending: Ending): Promise<void>;
  /** A sentence for whoever is told that the run did not complete, if it has committed anything. */
  describeKept(): string | undefined;
}

/** Writes a step's entry in the audit log. */
export type Attest = (message: string, fields: LogFields) => void;
