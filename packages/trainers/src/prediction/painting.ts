import { loadSharp, type Size } from '#data';

/** Grey for the first class, which is often the background, and then Okabe and Ito's colours for the colour-blind. */
const COLOURS = ['#3b3f46', '#56b4e9', '#e69f00', '#009e73', '#f0e442', '#0072b2', '#d55e00', '#cc79a7'];
/** Values beyond this share at either end are shown as black and white. */
const CLIPPED = 0.02;

/** As `#rrggbb`. */
export function colourOf(position: number): string {
  const mixed = Math.imul(position, 0x9e3779b1) >>> 8;
  return COLOURS[position] ?? `#${(mixed | 0x404040).toString(16).padStart(6, '0')}`;
}

/** The values that are shown as black and as white. */
export type Range = readonly [low: number, high: number];

/** For each plane, the range of all but its rarest values. */
export function rangesOf(planes: readonly Float32Array[]): Range[] {
  return planes.map((plane) => {
    const sorted = plane.filter(Number.isFinite).sort();
    const cut = Math.floor(CLIPPED * sorted.length);
    return [sorted[cut] ?? 0, sorted.at(-1 - cut) ?? 1];
  });
}

/** A PNG of class positions. Where there is none, it is transparent. */
export function paintClasses(positions: Float32Array, size: Size): Promise<Buffer> {
  const colours = new Map<number, number>();
  const rgba = Buffer.alloc(4 * positions.length);
  positions.forEach((position, pixel) => {
    if (!(position >= 0)) return;
    if (!colours.has(position)) colours.set(position, parseInt(`${colourOf(position).slice(1)}ff`, 16));
    rgba.writeUInt32BE(colours.get(position)!, 4 * pixel);
  });
  return png(rgba, size);
}

/** A PNG of the first three planes as red, green and blue, or of the first of fewer as grey. NaN is transparent. */
export function paintBands(planes: readonly Float32Array[], size: Size, ranges = rangesOf(planes)): Promise<Buffer> {
  const rgba = new Uint8ClampedArray(4 * size.height * size.width);
  for (let channel = 0; channel < 3; channel++) {
    const band = planes.length >= 3 ? channel : 0;
    const [low, high] = ranges[band]!;
    planes[band]!.forEach((value, pixel) => {
      rgba[4 * pixel + channel] = high > low ? (255 * (value - low)) / (high - low) : 128;
      rgba[4 * pixel + 3] = Number.isNaN(value) ? 0 : 255;
    });
  }
  return png(rgba, size);
}

async function png(rgba: Uint8Array | Uint8ClampedArray, { width, height }: Size): Promise<Buffer> {
  const sharp = await loadSharp();
  return sharp(rgba, { raw: { width, height, channels: 4 } })
    .png()
    .toBuffer();
}
