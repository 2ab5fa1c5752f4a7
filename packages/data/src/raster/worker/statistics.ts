import { regionOf, type Grid, type Scene } from '../layout.js';
import type { Pixels, Windows } from './windows.js';

/** The lines of a scene from `top` up to, but not including, `bottom`. */
export interface Area {
  readonly scene: number;
  readonly top: number;
  readonly bottom: number;
}

/** What one row of chunks without overlap holds. A pixel counts if it has data and, where there are labels, a label. */
export interface ChunkRow {
  pixels: number;
  /** For each band, over the pixels that count. */
  readonly means: Float64Array;
  readonly squaredSpreads: Float64Array;
  readonly classes: Map<number, number>;
  /** Depends on each label and on its place. */
  checksum: number;
}

export interface AreaStatistics {
  readonly chunkRows: readonly ChunkRow[];
  /** Row by row, 1 for each chunk in which a pixel counts: of the chunks without overlap, and of those a stride apart. */
  readonly tiles: Uint8Array;
  readonly chunks: Uint8Array;
  /** Set if the labels cannot be classes: one that is no whole number, or the one too many. */
  readonly oddLabel?: number | undefined;
}

export interface StatisticsRequest {
  readonly area: Area;
  readonly grid: Grid;
  readonly labelsAreClasses: boolean;
}

export const MAX_CLASSES = 1024;

/** How many chunks cover a length. The last may reach beyond it. */
export function chunksAlong(length: number, chunk: number, stride: number): number {
  return Math.min(Math.ceil(length / stride), Math.max(0, Math.ceil((length - chunk) / stride)) + 1);
}

/** Reads an area once, region by region. What it finds does not depend on how the file is laid out. */
export async function readStatistics(
  windows: Windows,
  scene: Scene,
  { area, grid, labelsAreClasses }: StatisticsRequest,
): Promise<AreaStatistics> {
  const { chunk, stride } = grid;
  const height = area.bottom - area.top;
  const [down, across] = [Math.ceil(height / chunk.height), Math.ceil(scene.width / chunk.width)];
  const laid = {
    down: chunksAlong(height, chunk.height, stride.height),
    across: chunksAlong(scene.width, chunk.width, stride.width),
  };
  const chunkRows = Array.from({ length: down }, () => emptyChunkRow(scene.input.bands.length));
  const [tiles, chunks] = [new Uint8Array(down * across), new Uint8Array(laid.down * laid.across)];
  const region = regionOf(scene, { chunk, stride: chunk });
  const [rows, columns] = [Math.ceil(region.height / chunk.height), Math.ceil(region.width / chunk.width)];

  /** Marks the chunks that share a counting pixel with the tile at this place. */
  const mark = (counts: Float32Array, top: number, left: number): void => {
    const first = (start: number, axis: keyof typeof chunk): number =>
      Math.max(0, Math.floor((start - chunk[axis]) / stride[axis]) + 1);
    for (let row = first(top, 'height'); row < laid.down && row * stride.height < top + chunk.height; row++) {
      for (
        let column = first(left, 'width');
        column < laid.across && column * stride.width < left + chunk.width;
        column++
      ) {
        chunks[row * laid.across + column] ||= Number(
          meets(counts, grid, row * stride.height - top, column * stride.width - left),
        );
      }
    }
  };

  for (let firstRow = 0; firstRow < down; firstRow += rows) {
    for (let firstColumn = 0; firstColumn < across; firstColumn += columns) {
      for (let row = firstRow; row < Math.min(down, firstRow + rows); row++) {
        for (let column = firstColumn; column < Math.min(across, firstColumn + columns); column++) {
          const [top, left, chunkRow] = [row * chunk.height, column * chunk.width, chunkRows[row]!];
          const pixels = await windows.read(scene, { ...chunk, top: area.top + top, left }, area.bottom);
          const counts = pixels.labels ?? pixels.bands.subarray(0, chunk.height * chunk.width);
          if (!addBands(chunkRow, pixels, counts)) continue;
          const oddLabel = pixels.labels && addLabels(chunkRow, pixels.labels, labelsAreClasses);
          if (oddLabel !== undefined) return { chunkRows, tiles, chunks, oddLabel };
          tiles[row * across + column] = 1;
          mark(counts, top, left);
        }
      }
    }
  }
  return { chunkRows, tiles, chunks };
}

function emptyChunkRow(bands: number): ChunkRow {
  return {
    pixels: 0,
    means: new Float64Array(bands),
    squaredSpreads: new Float64Array(bands),
    classes: new Map(),
    checksum: 0,
  };
}

/** Whether a chunk that lies this far from a tile holds one of the tile's counting pixels. */
function meets(counts: Float32Array, { chunk: { height, width } }: Grid, down: number, right: number): boolean {
  for (let y = Math.max(0, down); y < Math.min(height, height + down); y++) {
    for (let x = Math.max(0, right); x < Math.min(width, width + right); x++) {
      if (!Number.isNaN(counts[y * width + x])) return true;
    }
  }
  return false;
}

/** Merges a tile's means and spreads into the chunk row's (Chan et al. 1979). False if none of its pixels counts. */
function addBands(chunkRow: ChunkRow, { bands }: Pixels, counts: Float32Array): boolean {
  const area = counts.length;
  let pixels = 0;
  for (let i = 0; i < area; i++) if (!Number.isNaN(counts[i])) pixels++;
  if (pixels === 0) return false;
  const first = counts.findIndex((value) => !Number.isNaN(value));
  const total = chunkRow.pixels + pixels;
  for (let band = 0; band < chunkRow.means.length; band++) {
    // Around one of the values, the squares lose nothing to a large mean.
    const centre = bands[band * area + first]!;
    let sum = 0;
    let squares = 0;
    for (let i = first; i < area; i++) {
      if (Number.isNaN(counts[i])) continue;
      const offset = bands[band * area + i]! - centre;
      sum += offset;
      squares += offset * offset;
    }
    const gap = centre + sum / pixels - chunkRow.means[band]!;
    chunkRow.squaredSpreads[band]! += squares - (sum * sum) / pixels + (gap * gap * chunkRow.pixels * pixels) / total;
    chunkRow.means[band]! += (gap * pixels) / total;
  }
  chunkRow.pixels = total;
  return true;
}

/** Returns a label that cannot be a class, if there is one. */
function addLabels(chunkRow: ChunkRow, labels: Float32Array, areClasses: boolean): number | undefined {
  const words = new Int32Array(labels.buffer);
  let { checksum } = chunkRow;
  for (let i = 0; i < labels.length;) {
    const [label, start] = [labels[i]!, i];
    while (++i < labels.length && words[i] === words[start]);
    if (Number.isNaN(label)) continue;
    checksum = (Math.imul(checksum ^ words[start]!, 0x01000193) + i) | 0;
    if (!areClasses) continue;
    chunkRow.classes.set(label, (chunkRow.classes.get(label) ?? 0) + i - start);
    if (!Number.isInteger(label) || Math.abs(label) >= 2 ** 24 || chunkRow.classes.size > MAX_CLASSES) return label;
  }
  chunkRow.checksum = checksum;
  return undefined;
}
