import { z } from 'zod';
import { BUILT_IN } from '#core';
import { meanOfMiddle } from './middle.js';
import { unweighted } from './settings.js';
import { defineStrategy } from './strategy.js';

/** 0.29 x 100 is a hair below 29. */
const HAIR = 1e-12;

/** The mean of each value without its extremes (Yin et al. 2018). */
export const trimmedMean = defineStrategy({
  name: 'trimmed_mean',
  version: BUILT_IN,
  settings: z.strictObject({
    trim: z
      .number()
      .min(0)
      .lt(0.5)
      .default(0.2)
      .describe('floor(trim x parties) values are dropped at each end. The measure trimmed shows that number.'),
    weighted: unweighted,
  }),
  needs: ['single-updates'],
  create: ({ model, settings: { trim } }) => ({
    async aggregate({ updates }) {
      const cut = Math.floor((trim + HAIR) * updates.parties.length);
      // With few parties nothing is dropped, which every round's line then shows.
      return { weights: await meanOfMiddle(updates.singles(), model.shared, cut), measures: { trimmed: cut } };
    },
  }),
});
