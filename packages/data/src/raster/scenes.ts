import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { basename, dirname, extname, join, resolve } from 'node:path';
import { counted, placed } from '#core';
import { dataError } from '../bytes.js';
import { listFolder, skippedNote } from '../streaming/folder.js';
import { placeOf, samePlace } from './georeferencing.js';
import type { Header } from './header.js';
import { withUnpacking, type Layer, type Scene } from './layout.js';
import { DEFAULT_LABELS, type OwnSettings } from './settings.js';
import { readWithSidecars, SIDECAR_SUFFIX, type FullHeader } from './sidecars.js';

const SCENE_SUFFIXES = ['.tif', '.tiff'];

export interface FoundScene {
  /** Its path within the folder that was named, or its file's name. */
  readonly name: string;
  readonly header: FullHeader;
  readonly scene: Scene;
}

interface FoundScenes {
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
    const header = await readWithSidecars(file);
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
  const strays = listing?.skipped.filter((name) => !SIDECAR_SUFFIX.test(name)) ?? [];
  return { scenes, notes: [...skippedNote(strays), ...warningsAbout(scenes)] };
}

/** What is not read as its owner may expect. Each is said once, of the first scene that has it. */
function warningsAbout(scenes: readonly FoundScene[]): string[] {
  const alpha = scenes.find(({ scene }) => scene.masks.some(({ layout }) => layout === scene.input.layout));
  const paged = scenes.find(({ header }) => header.hasPages);
  const unplaced = scenes.find(({ header }) => header.isPlacedBeside);
  return [
    alpha &&
      `Band ${alpha.header.alpha! + 1} of ${alpha.name} is marked as alpha, so it only says where there is data. If it is a band like the others, list them all under dataset.bands.`,
    paged &&
      `${paged.name} has several pages, and only the first is read. If they are bands, save them as the bands of one page.`,
    unplaced &&
      `${unplaced.name} has its coordinates in a file beside it. They are not read, so labels are not checked against them and predictions lack them. gdal_translate IN OUT.tif puts them into the GeoTIFF.`,
  ].filter((note) => note !== undefined);
}

function layerOf(header: Header, bands: readonly number[], given: number | 'none' | undefined): Layer {
  const { layout } = header;
  const value = given === 'none' ? undefined : (given ?? header.noData);
  const noData = value !== undefined && layout.type === 'float' && layout.bits === 32 ? Math.fround(value) : value;
  return { layout, bands, noData, unpacked: false };
}

/** GDAL's mask for these bands. It has one band for all, or one for each. */
function maskOf(header: Header, bands: readonly number[]): Layer[] {
  const { mask } = header;
  return mask ? [layerOf({ ...header, layout: mask }, mask.bands > 1 ? bands : [0], 0)] : [];
}

function sceneOf(header: Header, settings: OwnSettings, labels: Header | undefined): Scene {
  const { layout, alpha } = header;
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
    ...maskOf(header, bands),
  ];
  return {
    height: layout.height,
    width: layout.width,
    input: layerOf(header, bands, settings.nodata),
    masks,
    labels: labels && layerOf(labels, [0], settings.label_nodata),
    labelMask: labels && maskOf(labels, [0])[0],
  };
}

async function readLabels(scene: Header, settings: OwnSettings): Promise<Header> {
  const { path, width, height } = scene.layout;
  const file = labelPathOf(path, settings.labels);
  if (!existsSync(file) || file === resolve(path)) {
    throw dataError(
      `${path} has no label raster at ${file}. Put it there, or say where it is with dataset.labels or --data-format labels=PATH. For an autoencoder, set dataset.target to input.`,
    );
  }
  const header = await readWithSidecars(file);
  const { layout } = header;
  const remedy = "Put it on the scene's grid, for instance with gdalwarp -r near.";
  const fault =
    (layout.bands !== 1 &&
      `it has ${layout.bands} bands, but a label raster has one. Save each pixel's label as one number.`) ||
    ((layout.width !== width || layout.height !== height) &&
      `it is ${layout.width} by ${layout.height} pixels, but its scene ${path} is ${width} by ${height}. ${remedy}`) ||
    (!samePlace(scene, header) && `it is ${placeOf(header)}, but its scene ${path} is ${placeOf(scene)}. ${remedy}`);
  if (fault) throw placed(file, dataError(fault));
  return header;
}
