import { z } from 'zod';

export const MEGABYTE = 2 ** 20;
const DEFAULT_CACHE_MEGABYTES = 128;

/** `--data-format cache=MEGABYTES`, in bytes. No job has this key: the memory is the party's. */
export const cacheSetting = z
  .string()
  .regex(/^\d{1,7}$/, 'give a whole number of megabytes, such as 512.')
  .default(String(DEFAULT_CACHE_MEGABYTES))
  .transform((megabytes) => Number(megabytes) * MEGABYTE);
