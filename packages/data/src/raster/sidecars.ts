import { existsSync } from 'node:fs';
import { readFile } from 'node:fs/promises';
import { extname } from 'node:path';
import { listOf, placed, within } from '#core';
import { dataError, readingFile } from '../bytes.js';
import { readHeader, type Header } from './header.js';

// GDAL, QGIS and ArcGIS keep part of what they know of a raster in files beside it.

export const SIDECAR_SUFFIX = /\.(?:msk|aux\.xml)$/;

export interface FullHeader extends Header {
  /** Whether GDAL would take its coordinates from a file beside it, which is not done here. */
  readonly isPlacedBeside: boolean;
}

/** A file's header, with the mask of its `.msk` and the no-data value of its `.aux.xml`, in GDAL's order of precedence. */
export async function readWithSidecars(path: string): Promise<FullHeader> {
  const header = await readHeader(path);
  const [maskFile, xmlFile] = [`${path}.msk`, `${path}.aux.xml`];
  const mask = header.mask ?? (existsSync(maskFile) ? (await readHeader(maskFile)).layout : undefined);
  const { width, height, bands } = header.layout;
  if (mask && (mask.width !== width || mask.height !== height || (mask.bands !== 1 && mask.bands !== bands))) {
    throw placed(mask.path, dataError(`the mask has another size than ${path}. Remove it, or make it again.`));
  }
  const xml = existsSync(xmlFile) ? await readingFile(xmlFile, () => readFile(xmlFile, 'utf8')) : '';
  return {
    ...header,
    mask,
    noData: within(xmlFile, () => noDataIn(xml)) ?? header.noData,
    isPlacedBeside: xml.includes('<GeoTransform>') || (header.geoTags.size === 0 && hasWorldFile(path)),
  };
}

function noDataIn(xml: string): number | undefined {
  const written = Array.from(xml.matchAll(/<NoDataValue[^>]*>([^<]*)</g), ([, text]) => parseFloat(text!));
  const values = [...new Set(written)].filter(Number.isFinite);
  if (values.length <= 1) return values[0];
  throw dataError(
    `it gives the bands different no-data values (${listOf(values.map(String), 3)}). Give them one: gdalwarp -dstnodata VALUE IN OUT.tif`,
  );
}

function hasWorldFile(path: string): boolean {
  const stem = path.slice(0, path.length - extname(path).length);
  return ['tfw', 'TFW', 'tifw', 'tiffw', 'wld'].some((suffix) => existsSync(`${stem}.${suffix}`));
}
