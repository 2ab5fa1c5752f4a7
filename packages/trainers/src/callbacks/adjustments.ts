import { EntenteError, quote, type Job } from '#core';
import { CALLBACK_PLUGINS, reduceLrOnPlateau } from './built-ins.js';
import { entriesOf } from './entries.js';
import type { FreezeScope } from './freeze-scope.js';

/** What the server's callbacks ask of one round. */
export interface Adjustments {
  readonly lrFactor: number;
  readonly frozen: readonly string[];
}

export const NO_ADJUSTMENTS: Adjustments = { lrFactor: 1, frozen: [] };

/** The job that the party accepted says how far the server's callbacks can go. */
export function checkAdjustments({ lrFactor, frozen }: Adjustments, job: Job, { server }: FreezeScope): void {
  const names = entriesOf(job, 'server').map(({ name }) => name);
  const isFree = names.some((name) => !CALLBACK_PLUGINS.some((plugin) => plugin.name === name));
  const [least, most] = isFree ? [0, Number.MAX_VALUE] : [names.includes(reduceLrOnPlateau.name) ? 0 : 1, 1];
  const unknown = frozen.find((layer) => !server.layers.includes(layer));
  const fault = !(lrFactor >= least && lrFactor <= most)
    ? `a factor of ${lrFactor} on the learning rate`
    : unknown !== undefined && `the layer ${quote(unknown)} to be frozen`;
  if (!fault) return;
  throw new EntenteError(
    'protocol',
    `The server asks for ${fault}, which its job's callbacks cannot. Tell its operator.`,
  );
}
