import { z } from 'zod';

/** Whether a party counts by its rows. */
export const weighted = z.boolean().default(true);

/** A robust strategy cannot count by rows, since a party could claim any number. */
export const unweighted = z.literal(false).default(false);

/** How much of a running average is kept from one round to the next. */
export const decay = z.number().min(0).lt(1);
