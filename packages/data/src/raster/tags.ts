/** TIFF's tags, by their numbers. */
export const TAG = {
  subfile: 254,
  width: 256,
  height: 257,
  bits: 258,
  compression: 259,
  photometric: 262,
  stripOffsets: 273,
  bands: 277,
  stripRows: 278,
  stripLengths: 279,
  planar: 284,
  predictor: 317,
  tileWidth: 322,
  tileHeight: 323,
  tileOffsets: 324,
  tileLengths: 325,
  extra: 338,
  type: 339,
  jpegTables: 347,
  noData: 42113,
};

/** The tags that place a raster on the earth, by their numbers. A prediction carries them on unchanged. */
export const GEO_TAGS = {
  scale: 33550,
  tiepoints: 33922,
  matrix: 34264,
  keys: 34735,
  doubles: 34736,
  texts: 34737,
  rpc: 50844,
};

export type GeoTags = ReadonlyMap<number, string | readonly number[]>;
