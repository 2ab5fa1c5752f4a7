import { setImmediate as nextTurn } from 'node:timers/promises';
import type { Metadata } from 'sharp';
import { counted, type DataSchema, type NumberColumn, type Random } from '#core';
import { dataError } from '../bytes.js';
import type { Rows } from '../dataset.js';
import { gather } from '../gather.js';
import { positionsFrom } from '../positions.js';
import { augmentationFault, changeOf, place } from '../streaming/augment.js';
import { ReadAhead } from '../streaming/read-ahead.js';
import type { Size } from '../streaming/size.js';
import { decode, digestOf, headerOf, newPixels, type Form, type Pixels } from './decode.js';
import { PictureFaults } from './faults.js';
import type { ImageSettings } from './settings.js';
import type { Picture } from './sniff.js';

const MAX_ROW_PIXELS = 2 ** 24;
const VALUES_AT_ONCE = 2 ** 18;
const ROWS_AT_ONCE = 256;
/** Each is in memory at its full size. */
const DECODED_AT_ONCE = 4;
/** Below the longest typed array. */
const MAX_CACHED_VALUES = 2 ** 32 - 1;

interface ImageCacheOptions {
  readonly settings: ImageSettings;
  readonly schema: DataSchema | undefined;
  readonly cacheBytes: number;
  /** Of the files that are not among the pictures. */
  readonly faults: PictureFaults;
}

/**
 * A party's pictures, decoded on demand. The first ones stay in memory, as many as fit: where every epoch reads each
 * picture once in random order, replacing some with others would only lose hits.
 */
export class ImageCache {
  readonly rowShape: readonly [channels: number, height: number, width: number];
  /** With the margin from which random crops take. */
  readonly #form: Form;
  readonly #values: number;
  readonly #cache: Pixels;
  readonly #isCached: Uint8Array;
  readonly #ahead: ReadAhead<Pixels>;
  #uncached: number;

  private constructor(
    private readonly pictures: readonly Picture[],
    private readonly settings: ImageSettings,
    private readonly shown: Form,
    cacheBytes: number,
  ) {
    const margin = settings.crop ? (settings.augment?.crop ?? 0) : 0;
    this.rowShape = [shown.channels, shown.height, shown.width];
    this.#form = { ...shown, height: shown.height + 2 * margin, width: shown.width + 2 * margin, margin };
    this.#values = shown.channels * this.#form.height * this.#form.width;
    const room = Math.min(MAX_CACHED_VALUES, cacheBytes / (shown.deep ? 2 : 1));
    this.#isCached = new Uint8Array(Math.min(pictures.length, Math.floor(room / this.#values)));
    this.#cache = newPixels(this.#form, this.#isCached.length);
    this.#uncached = pictures.length;
    this.#ahead = new ReadAhead((position) => this.#load(position), this.#values);
  }

  /** If a picture is found to be at fault, now or when it is read, the error names every one that is. */
  static async open(
    pictures: readonly Picture[],
    { settings, schema, cacheBytes, faults }: ImageCacheOptions,
  ): Promise<ImageCache> {
    const header: HeaderReader = (picture) =>
      headerOf(picture).catch((error: unknown) => {
        faults.add(picture.path, error);
        return undefined;
      });
    const [known, height, width] = schema?.rowShape.length === 3 ? schema.rowShape : [];
    let size: Size | undefined = settings.size ?? (height && width ? { height, width } : undefined);
    for (let i = 0; !size && i < pictures.length; i++) size = (await header(pictures[i]!))?.autoOrient;
    if (!size || pictures.length === 0) throw faults.error();
    if (size.height * size.width > MAX_ROW_PIXELS) {
      throw dataError(
        `${pictures[0]!.path} would give the net ${counted(size.height * size.width, 'pixel')}. Set dataset.resize.`,
      );
    }
    const fault = augmentationFault(settings.augment, size);
    if (fault) throw dataError(`dataset.${fault}`);
    const isGrey = settings.mode ? settings.mode !== 'rgb' : known ? known === 1 : await allGrey(pictures, header);
    const deep = await anyDeep(pictures, header);
    const images = new ImageCache(
      pictures,
      settings,
      { ...size, channels: isGrey ? 1 : 3, deep, margin: 0 },
      cacheBytes,
    );
    if (faults.any) throw (await images.#findFaults(faults)).error();
    return images;
  }

  /** How many of the pictures the cache has room for. */
  get room(): number {
    return this.#isCached.length;
  }

  get deep(): boolean {
    return this.shown.deep;
  }

  expect(positions: Uint32Array): void {
    if (this.#uncached > 0) this.#ahead.expect(positions);
  }

  /** The pictures as the net gets them: bytes if they can stay bytes. `scaling` has a column for each channel. */
  async read(positions: Uint32Array, scaling?: readonly NumberColumn[], epoch?: Random): Promise<Rows['x']> {
    const { augment } = this.settings;
    const shape = [positions.length, ...this.rowShape];
    const staysBytes = !scaling && !this.deep;
    if (staysBytes && this.#uncached === 0 && !(augment && epoch) && this.#form.margin === 0) {
      return { dtype: 'uint8', shape, data: gather(this.#cache as Uint8Array, this.#values, positions) };
    }
    const decoded =
      this.#uncached === 0 ? Array.from(positions, (at) => this.#cached(at)) : await this.#take(positions);
    const area = this.shown.height * this.shown.width;
    const length = this.shown.channels * area;
    const data = new (staysBytes ? Uint8ClampedArray : Float32Array)(positions.length * length);
    const unit = staysBytes ? 1 : this.deep ? 65535 : 255;
    decoded.forEach((pixels, i) => {
      const change = changeOf(augment, epoch, positions[i]!);
      const target = { ...this.shown, data: data.subarray(i * length, (i + 1) * length) };
      place({ ...this.#form, data: pixels }, target, change, { factor: change.gain / unit });
    });
    if (!(data instanceof Float32Array)) return { dtype: 'uint8', shape, data: new Uint8Array(data.buffer) };
    for (let plane = 0; plane * area < data.length; plane++) {
      const { mean, deviation } = scaling?.[plane % scaling.length] ?? { mean: 0, deviation: 1 };
      for (let at = plane * area; at < (plane + 1) * area; at++) data[at] = (Math.min(1, data[at]!) - mean) / deviation;
    }
    return { dtype: 'float32', shape, data };
  }

  /** Decodes every picture, and throws if any is damaged or does not fit. */
  async verify(): Promise<void> {
    await this.#forEach(undefined, () => undefined);
  }

  /** Of each picture in turn, as its file has it: the form that it gets here depends on the other pictures. */
  async *digests(): AsyncGenerator<string> {
    for (let start = 0; start < this.pictures.length; start += DECODED_AT_ONCE) {
      yield* await Promise.all(this.pictures.slice(start, start + DECODED_AT_ONCE).map(digestOf));
    }
  }

  /** For each channel, how often each stored value occurs in these pictures, or in all. */
  async histograms(positions: Uint32Array | undefined): Promise<Float64Array[]> {
    const { channels, height, width, margin, deep } = this.#form;
    const all = Array.from({ length: channels }, () => new Float64Array(deep ? 2 ** 16 : 2 ** 8));
    await this.#forEach(positions, (pixels) => {
      all.forEach((counts, channel) => {
        for (let y = margin; y < height - margin; y++) {
          const line = (channel * height + y) * width;
          for (let x = margin; x < width - margin; x++) counts[pixels[line + x]!]!++;
        }
      });
    });
    return all;
  }

  async #forEach(chosen: Uint32Array | undefined, visit: (pixels: Pixels) => void): Promise<void> {
    const positions = chosen ?? positionsFrom(0, this.pictures.length);
    const step = Math.min(ROWS_AT_ONCE, Math.ceil(VALUES_AT_ONCE / this.#values));
    this.#ahead.expect(positions);
    for (let start = 0; start < positions.length; start += step) {
      (await this.#take(positions.subarray(start, start + step))).forEach(visit);
      // Cached pictures come without a pause, and heartbeats need one.
      await nextTurn();
    }
  }

  #take(positions: Uint32Array): Promise<Pixels[]> {
    return this.#ahead.take(positions).catch(async (error: unknown) => {
      const faults = await this.#findFaults(new PictureFaults());
      throw faults.any ? faults.error() : error;
    });
  }

  async #findFaults(faults: PictureFaults): Promise<PictureFaults> {
    for (let start = 0; start < this.pictures.length; start += DECODED_AT_ONCE) {
      const some = this.pictures.slice(start, start + DECODED_AT_ONCE);
      const results = await Promise.allSettled(some.map((_, i) => this.#load(start + i)));
      results.forEach((result, i) => result.status === 'rejected' && faults.add(some[i]!.path, result.reason));
    }
    return faults;
  }

  #cached(position: number): Pixels {
    return this.#cache.subarray(position * this.#values, (position + 1) * this.#values);
  }

  async #load(position: number): Promise<Pixels> {
    if (this.#isCached[position]) return this.#cached(position);
    const pixels = await decode(this.pictures[position]!, this.#form, this.settings);
    if (this.#isCached[position] === 0) {
      this.#cache.set(pixels, position * this.#values);
      this.#isCached[position] = 1;
      this.#uncached--;
    }
    return pixels;
  }
}

/** Gives nothing for a picture at fault. */
type HeaderReader = (picture: Picture) => Promise<Metadata | undefined>;

async function allGrey(pictures: readonly Picture[], header: HeaderReader): Promise<boolean> {
  for (const picture of pictures)
    if (!(picture.kind.grey ?? ((await header(picture))?.channels ?? 1) <= 2)) return false;
  return true;
}

async function anyDeep(pictures: readonly Picture[], header: HeaderReader): Promise<boolean> {
  for (const picture of pictures) {
    if (picture.kind.format === 'tiff' ? (await header(picture))?.depth === 'ushort' : picture.kind.deep) return true;
  }
  return false;
}
