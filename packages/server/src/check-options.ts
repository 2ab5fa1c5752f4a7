import { z } from 'zod';
import { checkOptions, OPTIONAL } from '#core';
import type { ServerOptions } from './options.js';

const { text, textByKey, flag, list, other } = OPTIONAL;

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
