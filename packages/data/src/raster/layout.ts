import type { Size } from '../streaming/size.js';

// Plain data and arithmetic, shared by the main thread and the one that decodes.

/** TIFF's numbers for them. */
export const COMPRESSION = { none: 1, lzw: 5, jpeg: 7, deflate: 8, oldDeflate: 32946, packBits: 32773, zstd: 50000 };

/** How one image of a TIFF file stores its pixels. A block is a tile or a strip. */
export interface Layout extends Size {
  readonly path: string;
  readonly bands: number;
  readonly bits: number;
  readonly type: 'uint' | 'int' | 'float';
  readonly littleEndian: boolean;
  /** Whether each band has blocks of its own. */
  readonly planar: boolean;
  readonly tiled: boolean;
  readonly block: Size;
  readonly offsets: Float64Array;
  readonly lengths: Float64Array;
  readonly compression: number;
  readonly predictor: number;
  readonly jpegTables: Uint8Array | undefined;
  readonly yCbCr: boolean;
  /** What a block that was never written holds. */
  readonly blank: number;
}

/** A file as it is read. */
export interface Layer {
  readonly layout: Layout;
  /** From 0. */
  readonly bands: readonly number[];
  /** The value that marks a pixel without data. NaN and the infinities always do. */
  readonly noData: number | undefined;
  /** Whether its blocks are too large to decode again and again, so that it is first unpacked to a temporary file. */
  readonly unpacked: boolean;
}

export interface Scene extends Size {
  readonly input: Layer;
  /** Alpha bands and GDAL's masks: 0 where there is no data. */
  readonly masks: readonly Layer[];
  readonly labels: Layer | undefined;
  /** 0 where there is no label. */
  readonly labelMask: Layer | undefined;
}

export interface Window extends Size {
  readonly top: number;
  readonly left: number;
}

/** Uncompressed strips can be read in any pieces. These are as quick to read as tiles. */
const PIECE: Size = { height: 256, width: 256 };
const MAX_BLOCK_BYTES = 2 ** 24;
/** Chunks are shuffled among as many regions as this many decoded bytes hold. It is part of the order, so it is fixed. */
export const POOL_BYTES = 2 ** 26;

export function isRawStrips({ tiled, compression, bits }: Layout): boolean {
  return !tiled && compression === COMPRESSION.none && bits % 8 === 0;
}

/** The unit in which a layer is read and cached. */
export function blockOf({ layout, unpacked }: Layer): Size {
  return unpacked || isRawStrips(layout) ? PIECE : layout.block;
}

export function bytesPerValue({ bits }: Layout): number {
  return 2 ** Math.ceil(Math.log2(Math.max(bits / 8, 1)));
}

function bytesPerPixel({ layout, bands }: Layer): number {
  return (layout.planar ? bands.length : layout.bands) * bytesPerValue(layout);
}

export function layersOf({ input, masks, labels, labelMask }: Scene): Layer[] {
  return [input, ...masks, labels, labelMask].filter((layer) => layer !== undefined);
}

/** The bytes of a whole scene, decoded. */
export function bytesOf(scene: Scene): number {
  return layersOf(scene).reduce((bytes, layer) => bytes + scene.height * scene.width * bytesPerPixel(layer), 0);
}

const roundUp = (value: number, unit: number): number => Math.ceil(value / unit) * unit;

/** Chunks of one size, a stride apart. */
export interface Grid {
  readonly chunk: Size;
  readonly stride: Size;
}

/** The part of a scene whose chunks are read together, and the decoded bytes that they need. */
interface Region extends Size {
  readonly bytes: number;
}

/** A region is whole blocks. If its chunks reach out of it, it is at least twice as long as that reach. */
export function regionOf(scene: Scene, { chunk, stride }: Grid): Region {
  const side = (axis: keyof Size): number => {
    const block = blockOf(scene.input)[axis];
    const whole = roundUp(chunk[axis], block);
    const fits = stride[axis] === chunk[axis] && whole % chunk[axis] === 0;
    return fits ? whole : 2 * whole;
  };
  const region = { height: side('height'), width: side('width') };
  const reach = (layer: Layer, axis: keyof Size): number => {
    const block = blockOf(layer)[axis];
    const fits = stride[axis] === chunk[axis] && region[axis] % chunk[axis] === 0;
    const spill = (fits ? 0 : chunk[axis]) + (region[axis] % block === 0 ? 0 : block - 1);
    return Math.min(roundUp(scene[axis], block), roundUp(region[axis] + spill, block));
  };
  const bytes = layersOf(scene).map((layer) => reach(layer, 'height') * reach(layer, 'width') * bytesPerPixel(layer));
  return { ...region, bytes: bytes.reduce((sum, part) => sum + part) };
}

/** The scene with those layers marked for unpacking that would otherwise be decoded over and over. */
export function withUnpacking(scene: Scene, grid: Grid): Scene {
  const marked = (layer: Layer, isAwkward: boolean): Layer => {
    const { block, planar, bands } = layer.layout;
    const blockBytes = block.height * block.width * (planar ? 1 : bands) * bytesPerValue(layer.layout);
    return { ...layer, unpacked: !isRawStrips(layer.layout) && (isAwkward || blockBytes > MAX_BLOCK_BYTES) };
  };
  const isLarge = bytesOf(scene) > POOL_BYTES;
  const alone = { ...scene, masks: [], labels: undefined, labelMask: undefined };
  const input = marked(scene.input, isLarge && !scene.input.layout.tiled && regionOf(alone, grid).bytes > POOL_BYTES);
  const { width } = regionOf({ ...alone, input }, grid);
  const beside = (layer: Layer): Layer =>
    layer.layout === input.layout
      ? { ...layer, unpacked: input.unpacked }
      : marked(layer, isLarge && layer.layout.block.width > 2 * width);
  return {
    ...scene,
    input,
    masks: scene.masks.map(beside),
    labels: scene.labels && beside(scene.labels),
    labelMask: scene.labelMask && beside(scene.labelMask),
  };
}
