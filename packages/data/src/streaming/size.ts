import { z } from 'zod';

export interface Size {
  readonly height: number;
  readonly width: number;
}

const pixels = z
  .int()
  .min(1)
  .max(2 ** 14);

/** One number for a square, or `[height, width]`. */
export const sidesSetting = z.union(
  [pixels, z.tuple([pixels, pixels])],
  'give a number of pixels, or [height, width].',
);

export function sizeFrom(sides: z.output<typeof sidesSetting>): Size {
  return typeof sides === 'number' ? { height: sides, width: sides } : { height: sides[0], width: sides[1] };
}
