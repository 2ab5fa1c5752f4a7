// Writes large GeoTIFFs in seconds, by repeating a few blocks of noise.
import { closeSync, openSync, writeSync } from 'node:fs';
import { deflateSync } from 'node:zlib';
import { Random } from 'entente/core';
import { TAG } from '#data';

export const BANDS = 8;
const TILE = 256;
const STRIP_LINES = 2;
const DISTINCT_BLOCKS = 7;
const LONG = 4;

/** `blocks` are stored in turn until they cover the image. */
function writeTiff(path, { side, bands, bits, block, compressed }, blocks) {
  const tiled = block.width < side;
  const count = Math.ceil(side / block.height) * Math.ceil(side / block.width);
  const stored = blocks.map(({ buffer }) => (compressed ? deflateSync(buffer) : Buffer.from(buffer)));
  const file = openSync(path, 'w');
  let end = 8;
  const append = (bytes) => {
    const start = end;
    end += writeSync(file, bytes, 0, bytes.byteLength, start) + (bytes.byteLength % 2);
    return start;
  };
  const offsets = Array.from({ length: count }, (_, i) => append(stored[i % stored.length]));
  const lengths = offsets.map((_, i) => stored[i % stored.length].length);
  const each = (value) => new Array(bands).fill(value);
  // Whole numbers as keys come in rising order, as TIFF wants its tags.
  const fields = Object.entries({
    [TAG.width]: [side],
    [TAG.height]: [side],
    [TAG.bits]: each(bits),
    [TAG.type]: each(bits === 32 ? 3 : 1),
    [TAG.bands]: [bands],
    [TAG.compression]: [compressed ? 8 : 1],
    [TAG.photometric]: [1],
    ...(tiled
      ? { [TAG.tileWidth]: [TILE], [TAG.tileHeight]: [TILE], [TAG.tileOffsets]: offsets, [TAG.tileLengths]: lengths }
      : { [TAG.stripRows]: [block.height], [TAG.stripOffsets]: offsets, [TAG.stripLengths]: lengths }),
  });
  const entries = fields.flatMap(([tag, values]) => [
    Number(tag) + (LONG << 16),
    values.length,
    values.length === 1 ? values[0] : append(Uint32Array.from(values)),
  ]);
  const directory = append(Uint16Array.of(fields.length));
  append(Uint32Array.of(...entries, 0));
  writeSync(file, Uint32Array.of(0x2a4949, directory), 0, 8, 0);
  closeSync(file);
}

/** A square scene of float32 with at least so many bytes of pixels. The label says whether band 1 exceeds band 2. */
export function writeScene(path, bytes, { tiled, compressed }) {
  const side = STRIP_LINES * Math.ceil(Math.sqrt(bytes / (4 * BANDS)) / STRIP_LINES);
  const block = tiled ? { height: TILE, width: TILE } : { height: STRIP_LINES, width: side };
  const [random, pixels] = [new Random('rasters'), block.height * block.width];
  const blocks = Array.from({ length: DISTINCT_BLOCKS }, () =>
    new Float32Array(pixels * BANDS).map(() => random.uniform(0, 1)),
  );
  const labels = blocks.map((values) =>
    new Uint8Array(pixels).map((_, pixel) => Number(values[pixel * BANDS] > values[pixel * BANDS + 1])),
  );
  writeTiff(path, { side, block, compressed, bands: BANDS, bits: 32 }, blocks);
  writeTiff(path.replace(/\.tif$/, '_labels.tif'), { side, block, compressed, bands: 1, bits: 8 }, labels);
  return side;
}
