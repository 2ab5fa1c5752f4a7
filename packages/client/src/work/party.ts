import type { AuditLog, Logger, Registry } from '#core';
import type { ClientOptions, Simulated } from '../options.js';
import type { Policy } from '../policy.js';
import type { Signer } from '../secure/signer.js';
import type { StateFolder } from '../state/state-folder.js';
import type { PartyTracking } from '../tracking/tracking.js';

/** What a party is, whatever the job. */
export interface Party {
  readonly name: string;
  readonly options: ClientOptions & Simulated;
  readonly policy: Policy;
  readonly registry: Registry;
  readonly signer: Signer;
  readonly state: StateFolder;
  readonly tracking: PartyTracking;
  readonly audit: AuditLog;
  /** Writes to the audit log as well. */
  readonly log: Logger;
}
