import { z } from 'zod';

export const weighted = z
  .boolean()
  .default(true)
  .describe('Whether a party counts by its rows. false gives equal shares.');

export const unweighted = z
  .literal(false)
  .default(false)
  .describe('Every party counts the same, since a hostile one could claim any number of rows.');

/** How much of a running average is kept from one round to the next. */
export const decay = z.number().min(0).lt(1);
