import {
  counted,
  EntenteError,
  jsonDigest,
  placed,
  within,
  type DataDescription,
  type DataSchema,
  type Random,
} from '#core';
import { dataError } from '../bytes.js';
import type { Census, Tally } from '../census.js';
import { checkClasses } from '../classes.js';
import type { Dataset, DataSource, DataSummary, SplitSource } from '../dataset.js';
import { isStandardised } from '../declarations.js';
import { schemaMismatch } from '../mismatch.js';
import { numberColumns } from '../statistics.js';
import { MEGABYTE } from '../streaming/cache-size.js';
import { areasOf, chunkRowsOf, Chunks, splitParts, type Part } from './chunks.js';
import { encodeChunks } from './encode.js';
import { placeOf } from './georeferencing.js';
import { layersOf, type Grid } from './layout.js';
import { SceneReader } from './reader.js';
import { findScenes, type FoundScene } from './scenes.js';
import { ownSettings, type OwnSettings, type RasterRequest } from './settings.js';
import { MAX_CLASSES } from './worker/statistics.js';

const SCENES_SHOWN = 5;

interface Opened {
  readonly request: RasterRequest;
  readonly settings: OwnSettings;
  readonly found: readonly FoundScene[];
  readonly reader: SceneReader;
}

/** Reads the scenes once from end to end, for their empty chunks, their classes and their bands' statistics. */
export async function openScenes(request: RasterRequest): Promise<DataSource> {
  const { path, purpose, share, log } = request;
  const settings = ownSettings(request);
  const labelsAreClasses = request.labels === 'classes';
  if (settings.target === 'input' && labelsAreClasses) {
    throw new EntenteError('job', "dataset.target: an autoencoder's targets are numbers. Use a loss such as MSELoss.");
  }
  const { scenes: found, notes } = await findScenes(path, settings, settings.target === 'labels');
  for (const note of notes) log.info(`${path}: ${note}`);
  const scenes = found.map(({ scene }) => scene);
  for (const { layout } of scenes.flatMap(layersOf).filter(({ unpacked }) => unpacked)) {
    log.info(
      `${layout.path} has large compressed strips, so it is unpacked to a temporary file. A tiled file needs none.`,
    );
  }
  const reader = new SceneReader(scenes, settings.cache);
  const grid = { chunk: settings.chunk, stride: settings.stride };
  const parts: Part[] = [];
  for (const area of areasOf(scenes, share)) {
    const statistics = await reader.ask({ ask: 'statistics', area, grid, labelsAreClasses });
    if (statistics.oddLabel !== undefined)
      throw placed(scenes[area.scene]!.labels!.layout.path, labelFault(statistics.oddLabel));
    parts.push({ area, statistics, firstChunkRow: 0, endChunkRow: statistics.chunkRows.length });
  }
  const source = within(path, () => new RasterSource({ request, settings, found, reader }, parts, purpose));
  if (purpose === 'train' && settings.cache < source.workingBytes) {
    log.warn(
      `${path}: with so small a cache, the same blocks are decoded many times. Give --data-format cache=${Math.ceil(source.workingBytes / MEGABYTE) + 1} or more.`,
    );
  }
  return source;
}

function labelFault(label: number): Error {
  const fault =
    Number.isInteger(label) && Math.abs(label) < 2 ** 24
      ? `it has more than ${counted(MAX_CLASSES, 'distinct label')}`
      : `it has the label ${label}`;
  return dataError(
    `${fault}, but classes are a few small whole numbers. If that marks no data, set dataset.label_nodata. To predict a number, use a loss such as MSELoss.`,
  );
}

class RasterSource implements DataSource {
  readonly rows: number;
  readonly labelled = true;
  readonly description: DataDescription;
  readonly #grid: Grid;
  readonly #chunks: Chunks;
  readonly #tally: Tally | undefined;

  constructor(
    private readonly opened: Opened,
    private readonly parts: readonly Part[],
    purpose: RasterRequest['purpose'],
  ) {
    const { request, settings, found } = opened;
    const { schema } = request;
    const { chunk, target } = settings;
    // Measures count each pixel once.
    this.#grid = { chunk, stride: purpose === 'train' ? settings.stride : chunk };
    this.#chunks = new Chunks(
      found.map(({ scene }) => scene),
      parts,
      this.#grid,
    );
    this.rows = this.#chunks.count;
    if (this.rows === 0) {
      throw dataError(
        `no chunk has a pixel with data${target === 'labels' ? ' and a label' : ''}. Check the files' no-data values, or set dataset.nodata.`,
      );
    }
    this.#tally = request.labels === 'classes' ? tallyOf(parts) : undefined;
    const known = schema?.classes ?? settings.classes;
    if (known) checkClasses(this.#tally, known);
    const bands = found[0]!.scene.input.bands.length;
    const label = target === 'input' ? 'input' : 'label';
    const depth = this.#tally ? [] : [target === 'input' ? bands : 1];
    this.description = {
      columns: Array.from({ length: isStandardised(request) ? bands : 0 }, (_, i) => ({
        name: `band${i + 1}`,
        kind: 'number',
        categories: [],
      })),
      rowShape: [bands, chunk.height, chunk.width],
      label,
      classes: [...(this.#tally?.keys() ?? [])],
      labelShape: [...depth, chunk.height, chunk.width],
      perPixel: true,
    };
  }

  get workingBytes(): number {
    return this.#chunks.workingBytes;
  }

  /** Of the statistics, which cost nothing more and survive copying the files. */
  fingerprint(): string {
    const chunkRows = chunkRowsOf(this.parts).map(({ pixels, means, squaredSpreads, checksum }) => [
      pixels,
      checksum,
      ...means,
      ...squaredSpreads,
    ]);
    return jsonDigest([this.rows, chunkRows]);
  }

  /** A scene's records are its pixels. */
  census(): Census {
    const filled = chunkRowsOf(this.parts).reduce((sum, { pixels }) => sum + pixels, 0);
    return { columns: this.description.columns.map(() => ({ filled })), classes: this.#tally };
  }

  moments(schema: DataSchema, power: 1 | 2): Float64Array {
    const chunkRows = chunkRowsOf(this.parts);
    const count = chunkRows.reduce((sum, { pixels }) => sum + pixels, 0);
    const sums = numberColumns(schema).map(({ mean }, band) =>
      chunkRows.reduce(
        (sum, { pixels, means, squaredSpreads }) =>
          sum + pixels * (means[band]! - mean) ** power + (power === 2 ? squaredSpreads[band]! : 0),
        0,
      ),
    );
    return Float64Array.from(sums.flatMap((sum) => [count, sum]));
  }

  encode(schema: DataSchema): Dataset {
    const { request, reader, settings } = this.opened;
    return within(request.path, () => {
      checkClasses(this.#tally, schema.classes);
      const mismatch = schemaMismatch(this.description, schema);
      if (mismatch !== undefined) throw dataError(mismatch);
      return encodeChunks({ reader, chunks: this.#chunks, grid: this.#grid, settings, schema });
    });
  }

  split(share: number, random: Random): SplitSource {
    return within(this.opened.request.path, () => {
      const { train, validation } = splitParts(this.parts, share, random);
      return {
        train: new RasterSource(this.opened, train, 'train'),
        validation: new RasterSource(this.opened, validation, 'evaluate'),
      };
    });
  }

  ids(): undefined {
    return undefined;
  }

  kept(): never {
    throw new RangeError('A raster has no columns to keep');
  }

  summary(): DataSummary {
    const { found, settings } = this.opened;
    const scenes = found.slice(0, SCENES_SHOWN).map(({ name, header, scene: { width, height, input, labels } }) => {
      const { type, bits } = input.layout;
      const noData = input.noData === undefined ? '' : ` No data is ${input.noData}.`;
      const noLabel = labels?.noData === undefined ? '' : ` Pixels labelled ${labels.noData} count as having no label.`;
      return `${name} has ${width} by ${height} pixels and ${counted(input.bands.length, 'band')} of ${type}${bits}. It is ${placeOf(header)}.${noData}${noLabel}`;
    });
    const pixels = chunkRowsOf(this.parts).reduce((sum, chunkRow) => sum + chunkRow.pixels, 0);
    const notes = [
      ...scenes,
      ...(found.length > SCENES_SHOWN ? [`There are ${counted(found.length, 'scene')} in all.`] : []),
      `A row is a chunk of ${settings.chunk.width} by ${settings.chunk.height} pixels. ${counted(pixels, 'pixel counts', 'pixels count')}, and ${counted(this.#chunks.empty, 'empty chunk is', 'empty chunks are')} skipped.`,
    ];
    return { notes, columns: [], classCounts: this.#tally };
  }
}

/** How many pixels each class has. */
function tallyOf(parts: readonly Part[]): Tally {
  const pixels = new Map<number, number>();
  for (const { classes } of chunkRowsOf(parts)) {
    for (const [label, count] of classes) pixels.set(label, (pixels.get(label) ?? 0) + count);
  }
  return new Map([...pixels].sort(([a], [b]) => a - b).map(([label, count]) => [String(label), count]));
}
