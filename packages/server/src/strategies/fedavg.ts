import { z } from 'zod';
import { BUILT_IN } from '#core';
import { defineStrategy } from './strategy.js';

/** Federated averaging (McMahan et al. 2017). It overrides no tensor, so each becomes the parties' mean. */
export const fedavg = defineStrategy({
  name: 'fedavg',
  version: BUILT_IN,
  settings: z.strictObject({ weighted: z.boolean().default(true) }),
  create: () => ({ aggregate: () => ({}) }),
});
