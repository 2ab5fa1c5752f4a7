import type { CommonClientOptions, CommonSimulated } from '#client';
import type { TrackingOptions } from '#tracking';
import type { Policy } from './policy.js';
import type { NoiseSecret } from './training/party/privacy/noise-keys.js';
import type { WorkerTarget } from './training/pipeline/contacts.js';

/** What `runClient` takes. */
export interface ClientOptions extends CommonClientOptions, TrackingOptions {
  readonly policy?: Policy | undefined;
  /** For a job with `trainer: external`: the shell command that starts the party's own script. */
  readonly run?: string | undefined;
  /** Seconds that the script has to start, and for each task; the job's `round_timeout` by default. */
  readonly runTimeout?: number | undefined;
  /** Its validation data. */
  readonly validate?: string | undefined;
  /** The runtime's execution provider; `cpu` by default. */
  readonly device?: string | undefined;
  /** 1 by default. */
  readonly threads?: number | undefined;
  /** The workers for a `pipeline` job's later stages, in order. Without any, the party runs the whole net. */
  readonly workers?: readonly WorkerTarget[] | undefined;
  /** Seconds to wait for a worker that is away or does not answer; 600 by default. */
  readonly workerTimeout?: number | undefined;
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
}

/** What only a simulation sets. */
export interface Simulated extends CommonSimulated {
  /** This party's state folder in the simulation that the job warm-starts from. */
  readonly earlierState?: string | undefined;
  /** Under privacy, keeps the party's secrets out of its state folder, which lies in the run folder. */
  readonly noiseSecret?: NoiseSecret | undefined;
}
