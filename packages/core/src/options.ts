import { z } from 'zod';
import { parseSettings } from './settings.js';

/** A check for each key of `Options`, so that the compiler notices an option that has none. */
type OptionChecks<Options> = { readonly [Key in keyof Options]-?: z.ZodType };

/** Checks of options that may be left out. */
export const OPTIONAL = {
  text: z.string().optional(),
  texts: z.array(z.string()).optional(),
  textByKey: z.record(z.string(), z.string()).optional(),
  flag: z.boolean().optional(),
  list: z.array(z.unknown()).optional(),
  /** Its reader checks it, or it is an object of the caller's, such as a logger. */
  other: z.unknown().optional(),
};

/**
 * Refuses what only a compiler would otherwise stop. In plain JavaScript a misspelt `policy` would be ignored, and
 * `insecure: 'false'` would turn TLS off.
 */
export function checkOptions<Options>(place: string, options: Options, checks: OptionChecks<Options>): void {
  parseSettings(z.strictObject<z.ZodRawShape>(checks), options, place, 'usage');
}
