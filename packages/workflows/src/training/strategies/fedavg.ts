import { z } from 'zod';
import { BUILT_IN } from '#core';
import { weighted } from './settings.js';
import { defineStrategy } from './strategy.js';

/** Federated averaging (McMahan et al. 2017). It overrides no tensor, so each becomes the parties' mean. */
export const fedavg = defineStrategy({
  name: 'fedavg',
  version: BUILT_IN,
  settings: z.strictObject({ weighted }),
  create: () => ({ aggregate: () => ({}) }),
});
