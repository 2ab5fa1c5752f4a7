import { stat } from 'node:fs/promises';
import { fromFile, type GeoTIFF, type ImageFileDirectory } from 'geotiff';
import { counted } from '#core';
import { damaged, dataError, readingFile, signatureOf, TIFF_SIGNATURE } from '../bytes.js';
import { COMPRESSION, type Layout } from './layout.js';
import { GEO_TAGS, TAG, type GeoTags } from './tags.js';

export interface Header {
  readonly layout: Layout;
  readonly noData: number | undefined;
  /** The alpha band, from 0. */
  readonly alpha: number | undefined;
  /** GDAL's mask. */
  readonly mask: Layout | undefined;
  /** Whether the file has further images that are neither overviews nor masks. */
  readonly hasPages: boolean;
  readonly geoTags: GeoTags;
  readonly geoKeys: Readonly<Record<string, unknown>>;
}

const SUBFILE = { overview: 1, mask: 4 };
const [Y_CB_CR, SEPARATE_PLANES, NOT_ALPHA] = [6, 2, 0];
const TYPES = [undefined, 'uint', 'int', 'float'] as const;
/** The mask may come after any number of overviews, but a damaged file may list images without end. */
const IMAGES_TO_LOOK_AT = 32;
const MAX_PIXELS = 2 ** 40;
const CONVERT = 'Convert it: gdal_translate -co TILED=YES -co COMPRESS=DEFLATE';

export function readHeader(path: string): Promise<Header> {
  return withTiff(path, async (tiff) => headerOf(tiff, { path, bytes: (await stat(path)).size }));
}

/** Whether a TIFF has a band that is neither colour nor alpha, such as near infrared. */
export function hasExtraBands(path: string): Promise<boolean> {
  return withTiff(path, async (tiff) => numbersOf(await tiff.requestIFD(0), TAG.extra).includes(NOT_ALPHA));
}

function withTiff<T>(path: string, use: (tiff: GeoTIFF) => Promise<T>): Promise<T> {
  return readingFile(path, async () => {
    if (!TIFF_SIGNATURE.test(await signatureOf(path))) throw dataError(`it is no GeoTIFF. ${CONVERT} IN OUT.tif`);
    const tiff = await fromFile(path).catch((error: unknown) => Promise.reject(damaged('GeoTIFF', error) as Error));
    try {
      // Read later, the lists of a big-endian file would come with their bytes swapped.
      tiff.parser.eager = true;
      return await use(tiff);
    } catch (error) {
      throw damaged('GeoTIFF', error);
    } finally {
      await tiff.close();
    }
  });
}

interface File {
  readonly path: string;
  readonly bytes: number;
}

function valueOf(directory: ImageFileDirectory, tag: number): unknown {
  return directory.actualizedFields.get(tag);
}

function numbersOf(directory: ImageFileDirectory, tag: number): number[] {
  const value = valueOf(directory, tag) as number | ArrayLike<number> | undefined;
  return typeof value === 'object' ? Array.from(value, Number) : value === undefined ? [] : [value];
}

async function headerOf(tiff: GeoTIFF, file: File): Promise<Header> {
  const first = await tiff.requestIFD(0);
  const written = valueOf(first, TAG.noData);
  const noData = typeof written === 'string' ? parseFloat(written) : NaN;
  const layout = { ...layoutOf(first, tiff, file), blank: written === undefined ? 0 : noData };
  let mask: Layout | undefined;
  let hasPages = false;
  for (let i = 1, directory = first; directory.nextIFDByteOffset !== 0 && i < IMAGES_TO_LOOK_AT && !hasPages; i++) {
    directory = await tiff.requestIFD(i);
    const [kind = 0] = numbersOf(directory, TAG.subfile);
    if (kind === SUBFILE.mask) mask ??= layoutOf(directory, tiff, file);
    hasPages = (kind & (SUBFILE.overview | SUBFILE.mask)) === 0;
  }
  const extra = numbersOf(first, TAG.extra);
  const alpha = extra.findIndex((use) => use === 1 || use === 2);
  const geoTags = Object.values(GEO_TAGS).flatMap((tag) => {
    const value = valueOf(first, tag);
    return value === undefined ? [] : [[tag, typeof value === 'string' ? value : numbersOf(first, tag)] as const];
  });
  return {
    layout,
    noData: Number.isNaN(noData) ? undefined : noData,
    alpha: alpha < 0 ? undefined : layout.bands - extra.length + alpha,
    mask,
    hasPages,
    geoTags: new Map<number, string | readonly number[]>(geoTags),
    geoKeys: first.parseGeoKeyDirectory() ?? {},
  };
}

function layoutOf(directory: ImageFileDirectory, { littleEndian }: GeoTIFF, file: File): Layout {
  const one = (tag: number, usual = 0): number => numbersOf(directory, tag)[0] ?? usual;
  const [height, width, bands] = [one(TAG.height), one(TAG.width), one(TAG.bands, 1)];
  const tiled = directory.hasTag(TAG.tileWidth);
  const compression = one(TAG.compression, COMPRESSION.none);
  const layout = {
    path: file.path,
    height,
    width,
    bands,
    bits: one(TAG.bits, 1),
    type: TYPES[one(TAG.type, 1)],
    littleEndian,
    planar: bands > 1 && one(TAG.planar) === SEPARATE_PLANES,
    tiled,
    block: tiled
      ? { height: one(TAG.tileHeight), width: one(TAG.tileWidth) }
      : { height: Math.min(height, one(TAG.stripRows) || height), width },
    offsets: Float64Array.from(numbersOf(directory, tiled ? TAG.tileOffsets : TAG.stripOffsets)),
    lengths: Float64Array.from(numbersOf(directory, tiled ? TAG.tileLengths : TAG.stripLengths)),
    compression,
    predictor: compression === COMPRESSION.none ? 1 : one(TAG.predictor, 1),
    jpegTables: directory.hasTag(TAG.jpegTables) ? Uint8Array.from(numbersOf(directory, TAG.jpegTables)) : undefined,
    yCbCr: one(TAG.photometric) === Y_CB_CR,
    blank: 0,
  };
  const { type, bits, block, offsets, lengths } = layout;
  const widths = {
    uint: bits <= 32 || bits === 64,
    int: [8, 16, 32, 64].includes(bits),
    float: bits === 32 || bits === 64,
  };
  const isMixed = [TAG.bits, TAG.type].some((tag) => new Set(numbersOf(directory, tag)).size > 1);
  if (!type || !widths[type] || bits === 24 || isMixed) {
    throw dataError(
      `its values are of a type that is not read (${bits} bits, sample format ${one(TAG.type, 1)}). ${CONVERT} -ot Float32 IN OUT.tif`,
    );
  }
  if (!Object.values(COMPRESSION).includes(compression) || (layout.yCbCr && compression !== COMPRESSION.jpeg)) {
    throw dataError(`it is compressed in a way that is not read (TIFF's number ${compression}). ${CONVERT} IN OUT.tif`);
  }
  const blocks = Math.ceil(height / block.height) * Math.ceil(width / block.width) * (layout.planar ? bands : 1);
  if (!(blocks > 0 && height * width <= MAX_PIXELS) || offsets.length !== blocks || lengths.length !== blocks) {
    throw new Error(`it lists ${counted(offsets.length, 'block')} for ${width} by ${height} pixels`);
  }
  if (offsets.some((offset, i) => offset + lengths[i]! > file.bytes)) throw new Error('its pixels end early');
  return { ...layout, type };
}
