// Cuts the Landsat 7 scene into four belts, and computes a water mask for each.
// Usage: node examples/landsat/cut.js L7_ETMs.tif FOLDER
import { mkdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fromFile, writeArrayBuffer } from 'geotiff';

const BELTS = ['north', 'middle', 'held-out', 'south'];
/** Landsat 7's bands 2 and 4. */
const [GREEN, NEAR_INFRARED] = [1, 3];
/** The usual 0 suits reflectances. In these raw counts it takes in the city, and the index has its gap here. */
const THRESHOLD = 0.45;

const [source, folder] = process.argv.slice(2);
if (!folder) {
  console.error('Give the scene, and a folder for its parts.');
  process.exit(2);
}
const tiff = await fromFile(source);
const scene = await tiff.getImage();
const [width, bands] = [scene.getWidth(), scene.getSamplesPerPixel()];
const height = Math.floor(scene.getHeight() / BELTS.length);
const [[west, north], [across, down]] = [scene.getOrigin(), scene.getResolution()];
mkdirSync(folder, { recursive: true });

for (const [i, name] of BELTS.entries()) {
  const pixels = await scene.readRasters({ window: [0, i * height, width, (i + 1) * height], interleave: true });
  // The normalised difference water index (McFeeters 1996) is high over water.
  const water = Uint8Array.from({ length: width * height }, (_, pixel) => {
    const [green, infrared] = [pixels[pixel * bands + GREEN], pixels[pixel * bands + NEAR_INFRARED]];
    return (green - infrared) / (green + infrared) > THRESHOLD ? 1 : 0;
  });
  const write = (file, values) => {
    const place = {
      ModelPixelScale: [across, -down, 0],
      ModelTiepoint: [0, 0, 0, west, north + i * height * down, 0],
      GTModelTypeGeoKey: 1,
      GTRasterTypeGeoKey: 1,
      ProjectedCSTypeGeoKey: scene.getGeoKeys().ProjectedCSTypeGeoKey,
    };
    const extra = values === pixels ? { ExtraSamples: new Array(bands - 1).fill(0) } : {};
    const tags = { width, height, PhotometricInterpretation: 1, ...extra, ...place };
    writeFileSync(join(folder, file), new Uint8Array(writeArrayBuffer(values, tags)));
  };
  write(`${name}.tif`, pixels);
  write(`${name}_labels.tif`, water);
  const share = water.reduce((sum, isWater) => sum + isWater, 0) / water.length;
  console.log(`${name}.tif: ${width} by ${height} pixels, ${(100 * share).toFixed(0)} % water`);
}
await tiff.close();
