import { once } from 'node:events';
import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { EntenteError } from '#core';
import { LATER_FILES, MANIFEST_FILE, serveDashboard, writeReport } from '#server';
import type { Context } from '../context.js';
import { dashboardToken } from '../dashboard.js';
import { untilStopped } from '../signals.js';

interface Options {
  readonly listen?: string;
  readonly tokenFile?: string;
  readonly report?: boolean;
}

/** `entente dashboard`. */
export async function run(
  [folder = '']: readonly string[],
  { listen, tokenFile, report }: Options,
  { log, print }: Context,
): Promise<void> {
  if (!existsSync(join(folder, MANIFEST_FILE))) {
    throw new EntenteError('folder', `${folder} holds no run. Name the folder that the server has as --out.`);
  }
  if (report) {
    await writeReport(folder);
    print(join(folder, LATER_FILES.report));
    return;
  }
  const dashboard = await serveDashboard({ folder, listen, token: await dashboardToken(tokenFile), log });
  await untilStopped((signal) => {
    print(dashboard.url);
    log.info('Open this address in a browser. Ctrl-C closes the dashboard.');
    return once(signal, 'abort');
  });
  await dashboard.close();
}
