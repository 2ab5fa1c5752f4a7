import type { Logger, Plugin } from '#core';
import type { OpenRequest } from '#data';
import type { Profile } from '#engine';
import type { TrackingOptions } from '#tracking';
import type { NoiseSecret, WorkerTarget } from '#workflows';
import type { Target } from './dialer/dialer.js';
import type { Policy } from './policy.js';

/** What `runClient` takes. */
export interface ClientOptions extends TrackingOptions {
  /** An invite file or, without TLS, the server's address and this party's name. */
  readonly target: Target;
  /** The party's training data. */
  readonly data: string;
  /** Its validation data. */
  readonly validate?: string | undefined;
  /** Its state folder. Giving the same one again resumes. */
  readonly state: string;
  /** How its files are saved, where that is ambiguous: `{ decimal: ',' }`. */
  readonly format?: Readonly<Record<string, string>> | undefined;
  readonly policy?: Policy | undefined;
  /** A policy in YAML or JSON, whose changes take effect at once. The keys of `policy` go before its own. */
  readonly policyFile?: string | undefined;
  /**
   * Asks a person about the party's first job, and about any that is beyond its consent. `signal` says that the answer
   * is no longer needed. Without it, a job beyond the party's consent waits for `entente approve`.
   */
  readonly approve?: ((summary: string, signal: AbortSignal) => Promise<boolean>) | undefined;
  readonly plugins?: readonly Plugin[] | undefined;
  /** The runtime's execution provider; `cpu` by default. */
  readonly device?: string | undefined;
  /** 1 by default. */
  readonly threads?: number | undefined;
  /** The workers for a `pipeline` job's later stages, in order. Without any, the party runs the whole net. */
  readonly workers?: readonly WorkerTarget[] | undefined;
  /** Seconds to wait for a worker that is away or does not answer; 600 by default. */
  readonly workerTimeout?: number | undefined;
  /** A file to write a Chrome trace to. */
  readonly profile?: string | undefined;
  /** Stays up for the federation's next jobs, until `signal` stops it. */
  readonly follow?: boolean | undefined;
  /** Seconds to keep trying while the server cannot be reached: an hour by default, and for ever with `follow`. */
  readonly connectTimeout?: number | undefined;
  /** Goes on with data that has changed since the run began. */
  readonly acceptDataChange?: boolean | undefined;
  /** Goes on with the nearest state that it has, or a new one, if the one that the server names is gone or damaged. */
  readonly acceptStateLoss?: boolean | undefined;
  /**
   * Megabytes of earlier rounds' states to keep, for a server that is set back to a backup. By default a tenth of the
   * free space, and at most 4,000.
   */
  readonly earlierStates?: number | undefined;
  /** Every how many steps its trackers get one; 1 by default. */
  readonly trackEvery?: number | undefined;
  /** Under differential privacy, gives its own measures to trackers outside its state folder too. */
  readonly trackPrivate?: boolean | undefined;
  /** Standard error by default. */
  readonly log?: Logger | undefined;
  readonly signal?: AbortSignal | undefined;
}

/** What only a simulation sets. */
export interface Simulated {
  /** Whoever runs a simulation holds all its data, so no job waits for approval. */
  readonly simulated?: boolean | undefined;
  /** This party's part of a file that all parties read. */
  readonly share?: OpenRequest<unknown>['share'];
  /** This party's state folder in the simulation that the job warm-starts from. */
  readonly earlierState?: string | undefined;
  /** Under privacy, keeps the party's secrets out of its state folder, which lies in the run folder. */
  readonly noiseSecret?: NoiseSecret | undefined;
  /** This party's part of the simulation's one profile. */
  readonly sharedProfile?: Profile | undefined;
}
