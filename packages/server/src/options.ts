import { EntenteError, type Logger } from '#core';
import type { Security } from './listener/listener.js';
import { checkToken } from './token.js';

/** What a server takes, whatever its job. */
export interface HostOptions {
  /** The run folder. If it holds an unfinished run of this job, that run resumes. */
  readonly out: string;
  /** `HOST:PORT`. Port 0 picks a free one. */
  readonly listen: string;
  /** Mutual TLS with the CA in `./federation` by default. */
  readonly security?: Security | undefined;
  /** `HOST:PORT` for Prometheus. */
  readonly metrics?: string | undefined;
  /** What a scraper gives as a bearer token to see the loss and the measures too: at least 16 characters. */
  readonly metricsToken?: string | undefined;
  /** Seconds between heartbeats; 10 by default. A peer that misses six is taken for gone. */
  readonly heartbeat?: number | undefined;
  /** Standard error by default. */
  readonly log?: Logger | undefined;
  /** Stops the run resumably. */
  readonly signal?: AbortSignal | undefined;
}

/** Refuses what would otherwise do nothing. */
export function checkMetricsOptions({ metrics, metricsToken }: HostOptions): void {
  if (metricsToken === undefined) return;
  if (metrics === undefined) throw new EntenteError('usage', 'A metrics token needs --metrics HOST:PORT. Add that.');
  checkToken(metricsToken, 'The metrics token');
}
