import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { counted, placed } from '#core';
import { dataError } from '../bytes.js';
import { listFolder, skippedNote } from '../streaming/folder.js';
import { placeOf, samePlace } from './georeferencing.js';
import { readHeader, type Header } from './header.js';
import { withUnpacking, type Layer, type Scene } from './layout.js';
import { DEFAULT_LABELS, type OwnSettings } from './settings.js';

export const SCENE_SUFFIXES = ['.tif', '.tiff'];

export interface FoundScene {
  /** Its path within the folder that was named, or its file's name. */
  readonly name: string;
  readonly header: Header;
  readonly scene: Scene;
}

export interface FoundScenes {
  readonly scenes: readonly FoundScene[];
  readonly notes: readonly string[];
}

/** Where a scene's label raster is. `{name}` stands for the scene's file name without its suffix. */
export function labelPathOf(scene: string, pattern = DEFAULT_LABELS): string {
  return resolve(
    dirname(scene),
    pattern.replaceAll('{name}', () => basename(scene, extname(scene))),
  );
}

/** The scene at `path`, or those in that folder, with their label rasters if `labelled`. */
export async function findScenes(path: string, settings: OwnSettings, labelled: boolean): Promise<FoundScenes> {
  const listing = (await stat(path)).isDirectory() ? await listFolder(path, SCENE_SUFFIXES) : undefined;
  const files = listing?.files.map((name) => ({ name, file: join(path, name) })) ?? [
    { name: basename(path), file: path },
  ];
  // Even where they are not read, label rasters are not scenes.
  const labelPaths = new Set(listing ? files.map(({ file }) => labelPathOf(file, settings.labels)) : []);
  const scenes: FoundScene[] = [];
  for (const { name, file } of files.filter(({ file }) => !labelPaths.has(resolve(file)))) {
    const header = await readHeader(file);
    const labels = labelled ? await readLabels(header, settings) : undefined;
    scenes.push({ name, header, scene: withUnpacking(sceneOf(header, settings, labels), settings) });
  }
  const [first] = scenes;
  if (!first) throw dataError(`${path} holds no scene ending in .tif or .tiff. Check the path, and dataset.labels.`);
  const bandsOf = ({ scene }: FoundScene): number => scene.input.bands.length;
  const odd = scenes.find((found) => bandsOf(found) !== bandsOf(first));
  if (odd) {
    throw dataError(
      `${path}: ${odd.name} has ${counted(bandsOf(odd), 'band')}, but ${first.name} has ${bandsOf(first)}. Move one away, or choose bands with dataset.bands.`,
    );
  }
  const alpha = scenes.find(({ scene }) => scene.masks.some(({ layout }) => layout === scene.input.layout));
  const alphaNote =
    alpha &&
    `Band ${alpha.header.alpha! + 1} of ${alpha.name} is marked as alpha, so it only says where there is data. If it is a band like the others, list them all under dataset.bands.`;
  return { scenes, notes: [...(listing ? skippedNote(listing) : []), ...(alphaNote ? [alphaNote] : [])] };
}

function layerOf(header: Header, bands: readonly number[], given: number | 'none' | undefined): Layer {
  const { layout } = header;
  const value = given === 'none' ? undefined : (given ?? header.noData);
  const noData = value !== undefined && layout.type === 'float' && layout.bits === 32 ? Math.fround(value) : value;
  return { layout, bands, noData, unpacked: false };
}

function sceneOf(header: Header, settings: OwnSettings, labels: Layer | undefined): Scene {
  const { layout, alpha, mask } = header;
  const all = Array.from({ length: layout.bands }, (_, band) => band);
  const bands = settings.bands?.map((band) => band - 1) ?? all.filter((band) => band !== alpha);
  const absent = bands.find((band) => band >= layout.bands);
  if (absent !== undefined) {
    throw placed(
      layout.path,
      dataError(`it has ${counted(layout.bands, 'band')}, and so no band ${absent + 1}. Check dataset.bands.`),
    );
  }
  const masks = [
    ...(alpha === undefined || bands.includes(alpha) ? [] : [layerOf(header, [alpha], 0)]),
    ...(mask ? [layerOf({ ...header, layout: mask }, [0], 0)] : []),
  ];
  return { height: layout.height, width: layout.width, input: layerOf(header, bands, settings.nodata), masks, labels };
}

async function readLabels(scene: Header, settings: OwnSettings): Promise<Layer> {
  const { path, width, height } = scene.layout;
  const file = labelPathOf(path, settings.labels);
  if (!existsSync(file) || file === resolve(path)) {
    throw dataError(
      `${path} has no label raster at ${file}. Put it there, or say where it is with dataset.labels or --format labels=PATH. For an autoencoder, set dataset.target to input.`,
    );
  }
  const header = await readHeader(file);
  const { layout } = header;
  const remedy = "Put it on the scene's grid, for instance with gdalwarp -r near.";
  const fault =
    (layout.bands !== 1 &&
      `it has ${layout.bands} bands, but a label raster has one. Save each pixel's label as one number.`) ||
    ((layout.width !== width || layout.height !== height) &&
      `it is ${layout.width} by ${layout.height} pixels, but its scene ${path} is ${width} by ${height}. ${remedy}`) ||
    (!samePlace(scene, header) && `it is ${placeOf(header)}, but its scene ${path} is ${placeOf(scene)}. ${remedy}`);
  if (fault) throw placed(file, dataError(fault));
  return layerOf(header, [0], settings.label_nodata);
}
