import { z } from 'zod';
import type { Random } from '#core';
import type { Size } from './size.js';

export const augmentSetting = z.strictObject({
  flip: z
    .enum(['horizontal', 'vertical', 'both'])
    .optional()
    .describe('Mirrors half of the rows along each of these axes.'),
  turn: z.boolean().default(false).describe('Turns each row by 0 to 3 quarters. Rows must be square.'),
  crop: z
    .int()
    .min(0)
    .default(0)
    .describe(
      "How many pixels the crop may move from the middle, up to half a side. It shows what center_crop cut off, and then black or a raster's no data.",
    ),
  brightness: z
    .number()
    .min(0)
    .max(1)
    .default(0)
    .describe('Multiplies each row by 1 plus or minus up to this. Pictures stop at white.'),
});

type Augmentation = z.output<typeof augmentSetting>;

/** Why rows of this size cannot be augmented so, if they cannot. */
export function augmentationFault(augment: Augmentation | undefined, { height, width }: Size): string | undefined {
  if (augment?.turn && height !== width) {
    return `augment.turn needs square rows, but they are ${height} high and ${width} wide. Make them square, or remove it.`;
  }
  if (!augment || 2 * augment.crop <= Math.min(height, width)) return undefined;
  return `augment.crop is how far the crop may move, and ${augment.crop} pixels would lose most of a row of ${height} by ${width}. Give at most half a side.`;
}

/** What happens to one row, to its picture and its mask alike. */
interface Change {
  readonly mirrorX: boolean;
  readonly mirrorY: boolean;
  /** Rows become columns. With the mirrors, this makes the quarter turns. */
  readonly transpose: boolean;
  readonly shiftX: number;
  readonly shiftY: number;
  /** What the picture's values are multiplied by. */
  readonly gain: number;
}

const UNCHANGED: Change = { mirrorX: false, mirrorY: false, transpose: false, shiftX: 0, shiftY: 0, gain: 1 };

/** The change of the row at `position` in the epoch that `epoch` belongs to. Outside training there is none. */
export function changeOf(augment: Augmentation | undefined, epoch: Random | undefined, position: number): Change {
  if (!augment || !epoch) return UNCHANGED;
  const { flip, turn, crop, brightness } = augment;
  const random = epoch.derive(position);
  const flipX = random.below(2) === 1 && (flip === 'horizontal' || flip === 'both');
  const flipY = random.below(2) === 1 && (flip === 'vertical' || flip === 'both');
  const turns = random.below(turn ? 4 : 1);
  return {
    mirrorX: flipX !== (turns === 1 || turns === 2),
    mirrorY: flipY !== turns >= 2,
    transpose: turns % 2 === 1,
    shiftX: random.below(2 * crop + 1) - crop,
    shiftY: random.below(2 * crop + 1) - crop,
    gain: 1 + random.uniform(-brightness, brightness),
  };
}

type Values = Uint8Array | Uint8ClampedArray | Uint16Array | Int32Array | Float32Array;

/** Some planes of one size, one after another. */
interface Planes extends Size {
  readonly data: Values;
}

/**
 * Fills `target` with the middle of `source`, moved as `change` says and multiplied by `factor`. What falls outside
 * `source` becomes `fill`.
 */
export function place(source: Planes, target: Planes, change: Change, { fill = 0, factor = 1 } = {}): void {
  const { mirrorX, mirrorY, transpose, shiftX, shiftY } = change;
  const { height, width, data: to } = target;
  const from = source.data;
  const top = (source.height - height) / 2 + shiftY;
  const left = (source.width - width) / 2 + shiftX;
  const [stepY, stepX] = transpose ? [1, width] : [width, 1];
  const [down, right] = [mirrorY ? -stepY : stepY, mirrorX ? -stepX : stepX];
  const corner = (mirrorY ? (height - 1) * stepY : 0) + (mirrorX ? (width - 1) * stepX : 0);
  const [firstX, endX] = [Math.max(0, -left), Math.min(width, source.width - left)];
  if (shiftX !== 0 || shiftY !== 0) to.fill(fill);
  for (let plane = 0; plane * height * width < to.length; plane++) {
    for (let y = Math.max(0, -top); y < Math.min(height, source.height - top); y++) {
      const line = (plane * source.height + top + y) * source.width + left;
      const start = plane * height * width + corner + y * down;
      for (let x = firstX; x < endX; x++) to[start + x * right] = from[line + x]! * factor;
    }
  }
}
