import { closeSync, mkdirSync, openSync } from 'node:fs';
import { dirname } from 'node:path';
import sharp from 'sharp';
import { GEO_TAGS } from '../raster/tags.js';
import { TiffWriter, TILE } from '../raster/tiff-writer.js';

/** Writes a picture whose values are `value(y, x, channel)`. The path's suffix decides the format. */
export async function writePicture(path, [height, width, channels = 1], value) {
  const data = Uint8Array.from({ length: height * width * channels }, (_, i) =>
    value(Math.floor(i / channels / width), Math.floor(i / channels) % width, i % channels),
  );
  mkdirSync(dirname(path), { recursive: true });
  await sharp(data, { raw: { height, width, channels } })
    .toColourspace(channels === 1 ? 'b-w' : 'srgb')
    .toFile(path);
  return path;
}

const UTM_25_SOUTH = new Map([
  [GEO_TAGS.scale, [30, 30, 0]],
  [GEO_TAGS.tiepoints, [0, 0, 0, 288000, 9120000, 0]],
  [GEO_TAGS.keys, [1, 1, 0, 3, 1024, 0, 1, 1, 1025, 0, 1, 1, 3072, 0, 1, 31985]],
]);

/** Writes a GeoTIFF of floats whose values are `value(y, x, band)`. NaN is no data. */
export async function writeScene(path, [height, width, bands = 1], value, options = {}) {
  mkdirSync(dirname(path), { recursive: true });
  const file = openSync(path, 'w');
  const writer = new TiffWriter(file, {
    height,
    width,
    bands,
    type: 'float32',
    noData: NaN,
    geoTags: UTM_25_SOUTH,
    ...options,
  });
  for (let band = 0; band < bands; band++) {
    for (let top = 0; top < height; top += TILE) {
      for (let left = 0; left < width; left += TILE) {
        const tile = new Float32Array(TILE * TILE);
        for (let y = 0; y < Math.min(TILE, height - top); y++) {
          for (let x = 0; x < Math.min(TILE, width - left); x++) tile[y * TILE + x] = value(top + y, left + x, band);
        }
        await writer.write(band, top, left, tile);
      }
    }
  }
  await writer.finish();
  closeSync(file);
  return path;
}

/** `value(y, x, plane)` over planes of this size, in the order of a tensor. */
export function planes([height, width, depth = 1], value) {
  return Array.from({ length: depth * height * width }, (_, i) =>
    value(Math.floor(i / width) % height, i % width, Math.floor(i / width / height)),
  );
}
