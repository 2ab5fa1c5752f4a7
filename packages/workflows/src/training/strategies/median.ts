import { z } from 'zod';
import { BUILT_IN } from '#core';
import { meanOfMiddle } from './middle.js';
import { unweighted } from './settings.js';
import { defineStrategy } from './strategy.js';

/** The median of each value (Yin et al. 2018). Of an even number of parties, it is the mean of the middle two. */
export const median = defineStrategy({
  name: 'median',
  version: BUILT_IN,
  settings: z.strictObject({ weighted: unweighted }),
  needs: ['single-updates'],
  create: ({ model }) => ({
    aggregate: async ({ updates }) => ({ weights: await meanOfMiddle(updates.singles(), model.shared) }),
  }),
});
