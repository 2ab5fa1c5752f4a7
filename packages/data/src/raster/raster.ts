import { BUILT_IN, fileError } from '#core';
import { defineDataset } from '../dataset.js';
import { rasterSettings } from './settings.js';

/** GeoTIFF scenes of any size, cut into chunks, with a label raster or as their own target. */
export const rasterDataset = defineDataset({
  name: 'raster',
  version: BUILT_IN,
  settings: rasterSettings,
  open: async (request) =>
    (await import('./source.js')).openScenes(request).catch((error: unknown) => {
      throw fileError('data', request.path, error);
    }),
  preprocessing: ({ settings: { bands, chunk, nodata, target }, schema: { rowShape, standardised } }) => ({
    bands: bands ?? Array.from({ length: rowShape[0]! }, (_, band) => band + 1),
    chunk: [chunk.height, chunk.width],
    layout: 'bands, height, width',
    values: 'as they are stored, as float32',
    no_data: {
      value: nodata ?? "the file's GDAL_NODATA",
      rule: 'a pixel has no data if any band has this value or is not finite, or if it is masked or beyond the scene',
      fill_every_band_with: standardised ? 'NaN' : 0,
    },
    whole_scenes: 'predict chunks that overlap by half, and blend them, ignoring the outer eighth of each side',
    ...(target === 'input' &&
      standardised && { outputs: "standardised: multiply by the band's deviation and add its mean" }),
  }),
});
