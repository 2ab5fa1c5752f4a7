import { closeSync } from 'node:fs';
import { LRUCache } from 'lru-cache';
import { blockOf, isRawStrips, type Layer, type Layout, type Scene, type Window } from '../layout.js';
import { blockAt, linesOf, readRawWindow, withFile } from './blocks.js';
import { depthOf, type Values } from './samples.js';
import { unpack, type Unpacked } from './unpack.js';

/** A window's pixels, one plane for each band. A pixel without data is NaN in every plane, and so is its label. */
export interface Pixels {
  readonly bands: Float32Array<ArrayBuffer>;
  readonly labels: Float32Array<ArrayBuffer> | undefined;
}

/** What went wrong in which file. */
export class FileFault extends Error {
  constructor(
    readonly path: string,
    cause: unknown,
  ) {
    super(cause instanceof Error ? cause.message : String(cause), { cause });
  }
}

interface Cached extends Window {
  readonly values: Values;
}

/** About what the cache spends on an entry apart from its values. */
const ENTRY_BYTES = 400;

/** Reads windows of scenes through a cache of decoded blocks. One call must end before the next begins. */
export class Windows {
  readonly #cache: LRUCache<string, Cached>;
  readonly #numbers = new Map<Layout, number>();
  readonly #unpacked = new Map<Layout, Unpacked>();

  constructor(cacheBytes: number) {
    this.#cache = new LRUCache({
      maxSize: Math.max(1, cacheBytes),
      sizeCalculation: ({ values }) => values.buffer.byteLength + ENTRY_BYTES,
    });
  }

  /** Pixels beyond the scene, or from the line `bottom` on, have no data. */
  async read(scene: Scene, window: Window, bottom = scene.height): Promise<Pixels> {
    const area = window.height * window.width;
    const height = Math.min(window.height, bottom - window.top);
    const inside = { ...window, height, width: Math.min(window.width, scene.width - window.left) };
    const gaps = new Uint8Array(area).fill(1);
    for (let y = 0; y < height; y++) gaps.fill(0, y * window.width, y * window.width + inside.width);
    const request = { inside, pitch: window.width, gaps };
    const bands = await this.#planes(scene.input, request);
    for (const mask of scene.masks) await this.#planes(mask, request);
    blank(bands, gaps);
    const labels = scene.labels && (await this.#planes(scene.labels, request));
    if (scene.labelMask) await this.#planes(scene.labelMask, request);
    if (labels) blank(labels, gaps);
    return { bands, labels };
  }

  forget(): void {
    this.#cache.clear();
  }

  close(): void {
    for (const { file } of this.#unpacked.values()) closeSync(file);
  }

  /** A layer's bands, with 1 put into `gaps` wherever one of them has no data. */
  async #planes(
    layer: Layer,
    { inside, pitch, gaps }: { inside: Window; pitch: number; gaps: Uint8Array },
  ): Promise<Float32Array<ArrayBuffer>> {
    const { layout, bands, noData = NaN } = layer;
    const planes = new Float32Array(bands.length * gaps.length);
    const [size, depth] = [blockOf(layer), depthOf(layout)];
    const [bottom, right] = [inside.top + inside.height, inside.left + inside.width];
    const number = this.#numbers.get(layout) ?? this.#numbers.set(layout, this.#numbers.size).size - 1;
    for (let row = Math.floor(inside.top / size.height); row * size.height < bottom; row++) {
      for (let column = Math.floor(inside.left / size.width); column * size.width < right; column++) {
        let block: Cached | undefined;
        for (const [i, band] of bands.entries()) {
          const plane = layout.planar ? band : 0;
          if (!block || layout.planar) {
            const key = `${number} ${plane} ${row} ${column}`;
            block = this.#cache.get(key);
            if (!block) this.#cache.set(key, (block = await this.#decode(layer, plane, row, column)));
          }
          const left = Math.max(inside.left, block.left);
          const count = Math.min(right, block.left + block.width) - left;
          const { values } = block;
          for (let y = Math.max(inside.top, block.top); y < Math.min(bottom, block.top + block.height); y++) {
            const from = ((y - block.top) * block.width + left - block.left) * depth + band - plane;
            const pixel = (y - inside.top) * pitch + left - inside.left;
            copyLine(values, { from, depth, count, noData, planes, to: i * gaps.length + pixel, gaps, pixel });
          }
        }
      }
    }
    return planes;
  }

  async #decode(layer: Layer, plane: number, row: number, column: number): Promise<Cached> {
    try {
      return await this.#decodeBlock(layer, plane, row, column);
    } catch (error) {
      throw new FileFault(layer.layout.path, error);
    }
  }

  async #decodeBlock(layer: Layer, plane: number, row: number, column: number): Promise<Cached> {
    const { layout } = layer;
    const size = blockOf(layer);
    const [top, left] = [row * size.height, column * size.width];
    const piece = {
      top,
      left,
      height: Math.min(size.height, layout.height - top),
      width: Math.min(size.width, layout.width - left),
    };
    if (layer.unpacked) {
      const plain = this.#unpacked.get(layout) ?? (await unpack(layout));
      this.#unpacked.set(layout, plain);
      return { ...piece, values: readRawWindow(plain.file, plain.layout, plane, piece) };
    }
    if (isRawStrips(layout))
      return { ...piece, values: withFile(layout.path, (file) => readRawWindow(file, layout, plane, piece)) };
    const block = blockAt(layout, plane, row, column);
    for await (const values of linesOf(block, block.height)) return { ...block, values };
    throw new RangeError('A block has no lines');
  }
}

interface Line {
  readonly from: number;
  readonly depth: number;
  readonly count: number;
  readonly noData: number;
  readonly planes: Float32Array;
  readonly to: number;
  readonly gaps: Uint8Array;
  readonly pixel: number;
}

function copyLine(values: Values, { from, depth, count, noData, planes, to, gaps, pixel }: Line): void {
  for (let x = 0; x < count; x++) {
    const value = values[from + x * depth]!;
    const single = Math.fround(value);
    planes[to + x] = single;
    if (value === noData || single - single !== 0) gaps[pixel + x] = 1;
  }
}

function blank(planes: Float32Array, gaps: Uint8Array): void {
  for (let pixel = gaps.indexOf(1); pixel >= 0 && pixel < gaps.length; pixel++) {
    if (gaps[pixel]) for (let at = pixel; at < planes.length; at += gaps.length) planes[at] = NaN;
  }
}
