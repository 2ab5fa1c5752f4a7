import type { DataSchema } from '#core';
import { scalingOf, TiffWriter, TILE, type FoundScene, type Size } from '#data';
import { classifier, type ClassAt } from '../../metrics/scores.js';
import { paintBands, paintClasses } from '../painting.js';
import type { Canvas } from './blend.js';

const PREVIEW_SIDE = 1024;
const TYPES = {
  uint8: { Tile: Uint8Array, noData: 255 },
  int32: { Tile: Int32Array, noData: -(2 ** 31) },
  float32: { Tile: Float32Array, noData: NaN },
};

/** Turns finished scores into a GeoTIFF of labels or of numbers, and keeps a preview of it. */
export class SceneWriter {
  readonly #tiff: TiffWriter;
  readonly #type: keyof typeof TYPES;
  readonly #labels: readonly number[];
  /** For each band of numbers, what undoes its scaling. */
  readonly #scaling: readonly { readonly mean: number; readonly deviation: number }[];
  readonly #classAt: ClassAt;
  readonly #scene: Size;
  /** The preview has one pixel in so many. */
  readonly #step: number;
  readonly #previewSize: Size;
  readonly #preview: Float32Array[];

  constructor(
    file: number,
    { scene, header }: FoundScene,
    { schema, threshold }: { schema: DataSchema; threshold?: number | undefined },
    isAutoencoder: boolean,
  ) {
    this.#classAt = classifier({ schema, threshold });
    const { height, width } = scene;
    this.#scene = scene;
    this.#labels = schema.classes.map(Number);
    const fitsBytes = this.#labels.every((label) => label >= 0 && label < TYPES.uint8.noData);
    this.#type = schema.task === 'regression' ? 'float32' : fitsBytes ? 'uint8' : 'int32';
    this.#scaling = isAutoencoder ? scalingOf(schema) : [{ mean: 0, deviation: 1 }];
    const bands = this.#scaling.length;
    this.#tiff = new TiffWriter(file, {
      height,
      width,
      bands,
      type: this.#type,
      noData: TYPES[this.#type].noData,
      geoTags: header.geoTags,
    });
    this.#step = Math.ceil(Math.max(height, width) / PREVIEW_SIDE);
    this.#previewSize = { height: Math.ceil(height / this.#step), width: Math.ceil(width / this.#step) };
    this.#preview = this.#scaling
      .slice(0, 3)
      .map(() => new Float32Array(this.#previewSize.height * this.#previewSize.width));
  }

  /** Writes the canvas's first `TILE` lines. */
  async write(canvas: Canvas): Promise<void> {
    for (let left = 0; left < canvas.size.width; left += TILE) {
      for (let band = 0; band < this.#scaling.length; band++) {
        await this.#tiff.write(band, canvas.top, canvas.left + left, this.#tile(canvas, band, left));
      }
    }
  }

  /** Completes the GeoTIFF, and returns the preview as a PNG. */
  async finish(): Promise<Buffer> {
    await this.#tiff.finish();
    return this.#type === 'float32'
      ? paintBands(this.#preview, this.#previewSize)
      : paintClasses(this.#preview[0]!, this.#previewSize);
  }

  #tile({ scores, size, depth, top, left: canvasLeft }: Canvas, band: number, left: number): ArrayBufferView {
    const { Tile, noData } = TYPES[this.#type];
    const tile = new Tile(TILE * TILE).fill(noData);
    const { mean, deviation } = this.#scaling[band]!;
    const [area, step, preview, isNumber] = [
      size.height * size.width,
      this.#step,
      this.#preview[band],
      this.#type === 'float32',
    ];
    for (let y = 0; y < Math.min(TILE, this.#scene.height - top); y++) {
      for (let x = 0; x < Math.min(TILE, size.width - left); x++) {
        const at = band * area + y * size.width + left + x;
        const isGap = Number.isNaN(scores[at]);
        const value = isNumber || isGap ? scores[at]! * deviation + mean : this.#classAt(scores, at, depth, area);
        if (!isGap) tile[y * TILE + x] = isNumber ? value : this.#labels[value]!;
        const column = canvasLeft + left + x;
        if (preview && (top + y) % step === 0 && column % step === 0) {
          preview[((top + y) / step) * this.#previewSize.width + column / step] = value;
        }
      }
    }
    return tile;
  }
}
