import { writeSync } from 'node:fs';
import { promisify } from 'node:util';
import { deflate } from 'node:zlib';
import { writeAll } from '#core';
import type { Size } from '../streaming/size.js';
import { GEO_TAGS, TAG, type GeoTags } from './tags.js';
import { COMPRESSION } from './layout.js';

export const TILE = 256;

/** A classic TIFF ends at 4 GiB. Data that does not compress grows a little. */
const CLASSIC_BYTES = 4e9;
const FIELD = { ascii: [2, 1], short: [3, 2], long: [4, 4], double: [12, 8], long8: [16, 8] } as const;
const SAMPLES = { uint8: { bits: 8, format: 1 }, int32: { bits: 32, format: 2 }, float32: { bits: 32, format: 3 } };
const compress = promisify(deflate);

type Field = readonly [tag: number, type: keyof typeof FIELD, values: ArrayLike<number>];

interface TiffPlan extends Size {
  readonly bands: number;
  readonly type: keyof typeof SAMPLES;
  readonly noData: number;
  readonly geoTags: GeoTags;
  /** By default only if the file could be too large for a classic TIFF. */
  readonly big?: boolean;
}

/** Writes a tiled GeoTIFF one tile at a time, in any order. geotiff's writer needs the whole raster in memory. */
export class TiffWriter {
  readonly #big: boolean;
  readonly #across: number;
  readonly #perBand: number;
  readonly #offsets: Float64Array;
  readonly #lengths: Float64Array;
  #end = 16;

  /** `file` is empty and open for writing. */
  constructor(
    private readonly file: number,
    private readonly plan: TiffPlan,
  ) {
    this.#across = Math.ceil(plan.width / TILE);
    this.#perBand = this.#across * Math.ceil(plan.height / TILE);
    this.#offsets = new Float64Array(plan.bands * this.#perBand);
    this.#lengths = new Float64Array(this.#offsets.length);
    this.#big = plan.big ?? (this.#offsets.length * TILE * TILE * SAMPLES[plan.type].bits) / 8 > CLASSIC_BYTES;
    // Room for the header, which must wait for the directory's place.
    writeSync(file, new Uint8Array(this.#end));
  }

  /** `top` and `left` are multiples of `TILE`. */
  async write(band: number, top: number, left: number, tile: ArrayBufferView): Promise<void> {
    const bytes = await compress(new Uint8Array(tile.buffer, tile.byteOffset, tile.byteLength));
    const index = band * this.#perBand + (top / TILE) * this.#across + left / TILE;
    this.#offsets[index] = await this.#append(bytes);
    this.#lengths[index] = bytes.length;
  }

  async finish(): Promise<void> {
    const size = this.#big ? 8 : 4;
    const offset = this.#big ? 'long8' : 'long';
    const entries: Buffer[] = [];
    for (const [tag, type, values] of this.#fields(offset).sort(([a], [b]) => a - b)) {
      const bytes = encode(type, values);
      const value = bytes.length <= size ? Buffer.concat([bytes], size) : encode(offset, [await this.#append(bytes)]);
      entries.push(encode('short', [tag, FIELD[type][0]]), encode(offset, [values.length]), value);
    }
    const count = encode(this.#big ? 'long8' : 'short', [entries.length / 3]);
    const directory = await this.#append(Buffer.concat([count, ...entries, encode(offset, [0])]));
    const version = encode('short', this.#big ? [43, 8, 0] : [42]);
    const header = Buffer.concat([Buffer.from('II'), version, encode(offset, [directory])]);
    writeSync(this.file, header, 0, header.length, 0);
  }

  #fields(offset: 'long' | 'long8'): Field[] {
    const { width, height, bands, type, noData, geoTags } = this.plan;
    const each = (value: number, count = bands): number[] => new Array<number>(count).fill(value);
    const text = (tag: number, value: string): Field => [tag, 'ascii', Buffer.from(value.replace(/\0*$/, '\0'))];
    return [
      [TAG.width, 'long', [width]],
      [TAG.height, 'long', [height]],
      [TAG.bits, 'short', each(SAMPLES[type].bits)],
      [TAG.compression, 'short', [COMPRESSION.deflate]],
      [TAG.photometric, 'short', [1]],
      [TAG.bands, 'short', [bands]],
      [TAG.planar, 'short', [bands > 1 ? 2 : 1]],
      [TAG.tileWidth, 'short', [TILE]],
      [TAG.tileHeight, 'short', [TILE]],
      [TAG.tileOffsets, offset, this.#offsets],
      [TAG.tileLengths, offset, this.#lengths],
      ...(bands > 1 ? [[TAG.extra, 'short', each(0, bands - 1)] as const] : []),
      [TAG.type, 'short', each(SAMPLES[type].format)],
      text(TAG.noData, String(noData).toLowerCase()),
      ...Array.from(geoTags, ([tag, value]): Field =>
        typeof value === 'string' ? text(tag, value) : [tag, tag === GEO_TAGS.keys ? 'short' : 'double', value],
      ),
    ];
  }

  /** Returns where the bytes begin, which TIFF wants to be even. */
  async #append(bytes: Buffer): Promise<number> {
    const start = this.#end;
    const padded = bytes.length % 2 === 0 ? bytes : Buffer.concat([bytes], bytes.length + 1);
    this.#end += padded.length;
    await writeAll(this.file, padded);
    return start;
  }
}

function encode(type: keyof typeof FIELD, values: ArrayLike<number>): Buffer {
  const size = FIELD[type][1];
  const bytes = Buffer.alloc(values.length * size);
  for (let i = 0; i < values.length; i++) {
    if (type === 'double') bytes.writeDoubleLE(values[i]!, i * size);
    else bytes.writeUIntLE(values[i]!, i * size, Math.min(size, 6));
  }
  return bytes;
}
