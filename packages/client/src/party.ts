import type { Logger, Registry } from '#core';
import type { Profile } from '#engine';
import type { AuditLog } from '#protocol';
import type { PartyTracking, WorkerContact } from '#workflows';
import type { ClientOptions, Simulated } from './options.js';
import type { Policy } from './policy.js';
import type { Signer } from './secure/signer.js';
import type { StateFolder } from './state/state-folder.js';

/** What a party is, whatever the job. */
export interface Party {
  readonly name: string;
  readonly options: ClientOptions & Simulated;
  readonly policy: Policy;
  /** The ids of the consents that it has gone by. Deleting one of them stops its work. */
  readonly consents: Set<string>;
  readonly registry: Registry;
  readonly signer: Signer;
  readonly state: StateFolder;
  readonly tracking: PartyTracking;
  readonly audit: AuditLog;
  readonly workers: readonly WorkerContact[];
  readonly profile: Profile | undefined;
  /** Writes to the audit log as well. */
  readonly log: Logger;
}
