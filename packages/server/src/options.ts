import type { JobInput, Logger, Plugin } from '#core';
import type { TrackingOptions } from '#tracking';
import type { Security } from './listener/listener.js';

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
  /** What a scraper gives as a bearer token to see the loss and the measures too: at least 16 characters. */
  readonly metricsToken?: string | undefined;
  /** Puts thumbnails of a few `validate` pictures in the run folder, and so in the dashboard and the report. */
  readonly showSamples?: boolean | undefined;
  /** Seconds between heartbeats; 10 by default. A peer that misses six is taken for gone. */
  readonly heartbeat?: number | undefined;
  /** Standard error by default. */
  readonly log?: Logger | undefined;
  /** Stops the run resumably. */
  readonly signal?: AbortSignal | undefined;
}

/** What the `entente` command knows beyond a library's caller. */
export interface Hosting {
  /** The caller runs every party itself, so all of them will come. */
  readonly simulated?: boolean;
  /** The parties' data are shares of one data set, so they are written alike. */
  readonly dealt?: boolean;
  /** Puts the job's file and line in front of an error about it. */
  readonly inJob?: <T>(action: () => T) => T;
}
