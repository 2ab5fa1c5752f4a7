import { counted, EntenteError, type Random } from '#core';
import { dataError } from '../bytes.js';
import type { Share } from '../partition.js';
import { bytesOf, POOL_BYTES, regionOf, type Grid, type Scene } from './layout.js';
import { chunksAlong, type Area, type AreaStatistics, type ChunkRow } from './worker/statistics.js';

/** Some whole rows of chunks of an area. Only chunks that lie within them are its own. */
export interface Part {
  readonly area: Area;
  readonly statistics: AreaStatistics;
  readonly firstChunkRow: number;
  readonly endChunkRow: number;
}

export function chunkRowsOf(parts: readonly Part[]): ChunkRow[] {
  return parts.flatMap(({ statistics, firstChunkRow, endChunkRow }) =>
    statistics.chunkRows.slice(firstChunkRow, endChunkRow),
  );
}

/** All of every scene or, in a simulation from one path, this party's equal share of their lines. */
export function areasOf(scenes: readonly Scene[], share: Share | undefined): Area[] {
  if (share && share.partition.kind !== 'iid') {
    throw new EntenteError(
      'usage',
      `the partition ${share.partition.kind} needs one class a row. Scenes are cut among parties from top to bottom: use iid.`,
    );
  }
  const lines = scenes.reduce((sum, { height }) => sum + height, 0);
  const { index = 0, parties = 1 } = share ?? {};
  let [from, to] = [Math.floor((lines * index) / parties), Math.floor((lines * (index + 1)) / parties)];
  return scenes.flatMap(({ height }, scene) => {
    const [top, bottom] = [Math.max(0, from), Math.min(height, to)];
    [from, to] = [from - height, to - height];
    return top < bottom ? [{ scene, top, bottom }] : [];
  });
}

/**
 * Holds out one run of chunk rows with about `share` of the pixels. The areas are laid end to end in random order, so of
 * many small scenes whole ones are held out, and of a large one a band from side to side.
 */
export function splitParts(
  parts: readonly Part[],
  share: number,
  random: Random,
): { train: Part[]; validation: Part[] } {
  const order = Array.from(random.permutation(parts.length), (i) => parts[i]!);
  const pixels = chunkRowsOf(order).map((chunkRow) => chunkRow.pixels);
  const filled = pixels.flatMap((count, chunkRow) => (count > 0 ? [chunkRow] : []));
  if (filled.length < 2) {
    throw dataError(
      `the data is only ${counted(filled.length, 'chunk')} high, so no region can be held out. Lower dataset.chunk, or remove validation.share.`,
    );
  }
  const total = pixels.reduce((sum, count) => sum + count);
  let first = random.below(filled.length);
  let end = first + 1;
  for (let held = pixels[filled[first]!]!; end - first < filled.length - 1;) {
    const next = pixels[filled[end < filled.length ? end : first - 1]!]!;
    if (held + next / 2 > share * total) break;
    held += next;
    if (end < filled.length) end++;
    else first--;
  }
  const [train, validation]: [Part[], Part[]] = [[], []];
  let [from, to] = [filled[first]!, filled[end - 1]! + 1];
  for (const part of order) {
    const chunkRows = part.endChunkRow - part.firstChunkRow;
    const within = (chunkRow: number): number => part.firstChunkRow + Math.min(chunkRows, Math.max(0, chunkRow));
    train.push({ ...part, endChunkRow: within(from) }, { ...part, firstChunkRow: within(to) });
    validation.push({ ...part, firstChunkRow: within(from), endChunkRow: within(to) });
    [from, to] = [from - chunkRows, to - chunkRows];
  }
  const tidy = (some: Part[]): Part[] =>
    some.filter((part) => part.firstChunkRow < part.endChunkRow).sort((a, b) => a.area.scene - b.area.scene);
  return { train: tidy(train), validation: tidy(validation) };
}

/** Where a chunk begins, and the line from which its pixels are not its own. */
interface Chunk {
  readonly scene: number;
  readonly top: number;
  readonly left: number;
  readonly bottom: number;
}

/** The chunks of some parts in which a pixel counts: row by row or, if the data is large, region by region. */
export class Chunks {
  readonly count: number;
  /** How many were left out. */
  readonly empty: number;
  /** Each chunk's part, top and left. */
  readonly #places: Uint32Array;
  /** The positions and decoded bytes of each region. Small data is one. */
  readonly #regions: { readonly start: number; readonly end: number; readonly bytes: number }[] = [];

  /** The grid is that of the statistics, or that one without overlap. */
  constructor(
    private readonly scenes: readonly Scene[],
    private readonly parts: readonly Part[],
    private readonly grid: Grid,
  ) {
    const wholeBytes = this.#wholeBytes();
    const whole = { height: Infinity, width: Infinity, bytes: wholeBytes };
    const sizes = scenes.map((scene) => regionOf(scene, grid));
    const regions = new Map<string, { places: number[]; bytes: number }>();
    let [count, all] = [0, 0];
    this.#forEach((filled, part, top, left) => {
      all++;
      if (!filled) return;
      count++;
      const { scene } = parts[part]!.area;
      const { height, width, bytes } = wholeBytes > POOL_BYTES ? sizes[scene]! : whole;
      const key = wholeBytes > POOL_BYTES ? `${scene} ${Math.floor(top / height)} ${Math.floor(left / width)}` : '';
      if (!regions.get(key)?.places.push(part, top, left)) regions.set(key, { places: [part, top, left], bytes });
    });
    [this.count, this.empty] = [count, all - count];
    this.#places = new Uint32Array(3 * count);
    for (const { places, bytes } of regions.values()) {
      const start = this.#regions.at(-1)?.end ?? 0;
      this.#places.set(places, 3 * start);
      this.#regions.push({ start, end: start + places.length / 3, bytes });
    }
  }

  at(position: number): Chunk {
    const { scene, bottom } = this.parts[this.#places[3 * position]!]!.area;
    return { scene, bottom, top: this.#places[3 * position + 1]!, left: this.#places[3 * position + 2]! };
  }

  /** The decoded bytes that a cache must hold for a shuffled epoch to decode each region once. */
  get workingBytes(): number {
    return this.#regions.reduce((most, { bytes }) => Math.max(most, bytes), this.#regions.length > 1 ? POOL_BYTES : 0);
  }

  /**
   * Shuffles the regions, and then the chunks within each pool of regions, so that a block is not needed again once its
   * pool is done.
   */
  shuffled(random: Random): Uint32Array {
    const regions = this.#regions;
    const order = new Uint32Array(this.count);
    let [start, end, bytes] = [0, 0, 0];
    const shufflePool = (): void => {
      const pool = order.slice(start, end);
      random.permutation(pool.length).forEach((from, i) => (order[start + i] = pool[from]!));
      [start, bytes] = [end, 0];
    };
    for (const i of random.permutation(regions.length)) {
      const region = regions[i]!;
      if (bytes + region.bytes > POOL_BYTES) shufflePool();
      for (let position = region.start; position < region.end; position++) order[end++] = position;
      bytes += region.bytes;
    }
    shufflePool();
    return order;
  }

  #wholeBytes(): number {
    return this.parts.reduce((bytes, { area, statistics, firstChunkRow, endChunkRow }) => {
      const scene = this.scenes[area.scene]!;
      return (
        bytes +
        (bytesOf(scene) * ((area.bottom - area.top) / scene.height) * (endChunkRow - firstChunkRow)) /
          statistics.chunkRows.length
      );
    }, 0);
  }

  #forEach(visit: (filled: number, part: number, top: number, left: number) => void): void {
    const { chunk, stride } = this.grid;
    const isTiling = stride.height === chunk.height && stride.width === chunk.width;
    this.parts.forEach(({ area, statistics, firstChunkRow, endChunkRow }, part) => {
      const flags = isTiling ? statistics.tiles : statistics.chunks;
      const across = chunksAlong(this.scenes[area.scene]!.width, chunk.width, stride.width);
      const end = endChunkRow < statistics.chunkRows.length ? endChunkRow * chunk.height : Infinity;
      for (let row = Math.ceil((firstChunkRow * chunk.height) / stride.height); row * across < flags.length; row++) {
        if (row * stride.height + chunk.height > end) break;
        for (let column = 0; column < across; column++) {
          visit(flags[row * across + column]!, part, area.top + row * stride.height, column * stride.width);
        }
      }
    });
  }
}
