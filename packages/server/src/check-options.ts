import { z } from 'zod';
import { checkOptions, EntenteError, OPTIONAL } from '#core';
import type { ServerOptions } from './options.js';
import { checkToken } from './token.js';

const { text, textByKey, flag, list, other } = OPTIONAL;

/** Refuses what would otherwise do nothing. */
export function checkMonitoring({ metrics, metricsToken, showSamples, validate }: ServerOptions): void {
  if (showSamples && validate === undefined)
    throw new EntenteError('usage', "--show-samples shows the server's own pictures. Give them as --validate PATH.");
  if (metricsToken === undefined) return;
  if (metrics === undefined) throw new EntenteError('usage', 'A metrics token needs --metrics HOST:PORT. Add that.');
  checkToken(metricsToken, 'The metrics token');
}

export function checkServerOptions(options: ServerOptions): void {
  checkOptions('startServer', options, {
    job: other,
    out: z.string(),
    listen: z.string(),
    security: z.looseObject({ insecure: flag }).optional(),
    validate: text,
    format: textByKey,
    device: text,
    threads: other,
    plugins: list,
    metrics: text,
    metricsToken: text,
    showSamples: flag,
    heartbeat: other,
    trackers: other,
    trackerWait: other,
    log: other,
    signal: other,
  });
  const { security = {} } = options;
  if (security.insecure) {
    checkOptions('startServer.security', security, { insecure: flag });
    return;
  }
  checkOptions('startServer.security', security, {
    insecure: flag,
    federation: text,
    publicHost: text,
    authority: z.strictObject({ certificate: z.string(), key: z.string() }).optional(),
    inviteDays: other,
    certificateDays: other,
  });
}
