import { stat } from 'node:fs/promises';
import { dirname, join, resolve, sep } from 'node:path';
import { setImmediate as nextTurn } from 'node:timers/promises';
import {
  counted,
  EntenteError,
  fileError,
  makeFolder,
  parseSettings,
  sizeOf,
  writeAtomic,
  type Logger,
  type ModelMeta,
} from '#core';
import {
  dataError,
  fillGaps,
  findScenes,
  ownSettings,
  positionsFrom,
  rasterSettings,
  ReadAhead,
  scaleBands,
  SceneReader,
  TILE,
  type FoundScene,
  type OwnSettings,
  type Rows,
} from '#data';
import type { SceneOptions } from '../options.js';
import { Canvas, stretchesOf } from './blend.js';
import { SceneWriter } from './scene-writer.js';

/** A scene that is too wide for a canvas of so many scores is predicted in several panels, side by side. */
const CANVAS_VALUES = 2 ** 24;
const TIFF_SUFFIX = /\.tiff?$/i;

export interface ScenesRequest extends SceneOptions {
  readonly path: string;
  readonly out: string;
  readonly meta: Pick<ModelMeta, 'dataset' | 'schema'>;
  readonly threshold?: number | undefined;
  /** The scores of some chunks, in planes. */
  readonly score: (x: Rows['x']) => Promise<Float32Array>;
  readonly batchRows: number;
  readonly canvasValues?: number;
  readonly log: Logger;
}

/** Writes a GeoTIFF and a preview for each scene, and returns the GeoTIFFs' paths. */
export async function predictScenes(request: ScenesRequest): Promise<string[]> {
  const { path, out, meta, format, approve, log } = request;
  const given = Object.fromEntries(Object.entries(meta.dataset).filter(([key]) => key !== 'name'));
  const settings = ownSettings({ settings: parseSettings(rasterSettings, given, 'dataset'), format });
  const isFolder = (
    await stat(path).catch((error: unknown) => Promise.reject(fileError('data', path, error) as Error))
  ).isDirectory();
  if (isFolder ? /\.(?:tiff?|png|csv)$/i.test(out) : !TIFF_SUFFIX.test(out)) {
    const fault = isFolder
      ? `${path} is a folder of scenes. Give --out a folder.`
      : `The prediction is a GeoTIFF, which ${out} would hide. End --out in .tif.`;
    throw new EntenteError('usage', fault);
  }
  if (isFolder && join(resolve(out), sep).startsWith(join(resolve(path), sep))) {
    throw new EntenteError(
      'usage',
      `In ${out}, the predictions would be taken for scenes of ${path}. Give --out a folder outside it.`,
    );
  }
  const { scenes, notes } = await findScenes(path, settings, false);
  for (const note of notes) log.info(`${path}: ${note}`);
  const [bands, wanted] = [scenes[0]!.scene.input.bands.length, meta.schema.rowShape[0]!];
  if (bands !== wanted) {
    throw dataError(
      `${path}: it has ${counted(bands, 'band')}, but the model takes ${wanted}. Choose them with --data-format bands=1,2,3.`,
    );
  }
  const files = scenes.map(({ name }) => (isFolder ? join(out, name) : out));
  const previewOf = (file: string): string => file.replace(TIFF_SUFFIX, '.png');
  for (const [i, file] of files.entries()) {
    for (const target of [file, previewOf(file)]) await approve?.(target, [scenes[i]!.scene.input.layout.path]);
  }
  const reader = new SceneReader(
    scenes.map(({ scene }) => scene),
    settings.cache,
  );
  for (const [index, found] of scenes.entries()) {
    const file = files[index]!;
    await makeFolder(dirname(file));
    await writeAtomic(file, async (descriptor) => {
      const writer = new SceneWriter(
        descriptor,
        found,
        { schema: meta.schema, threshold: request.threshold },
        settings.target === 'input',
      );
      await predictScene({ ...request, settings, reader, found, index }, writer);
      await writeAtomic(previewOf(file), await writer.finish());
    });
  }
  return files;
}

interface SceneRequest extends ScenesRequest {
  readonly settings: OwnSettings;
  readonly reader: SceneReader;
  readonly found: FoundScene;
  readonly index: number;
}

async function predictScene(request: SceneRequest, writer: SceneWriter): Promise<void> {
  const { settings, reader, found, index, meta, batchRows, canvasValues = CANVAS_VALUES } = request;
  const [{ chunk }, { scene }] = [settings, found];
  const length = sizeOf(meta.schema.rowShape);
  const area = chunk.height * chunk.width;
  const depth =
    (await request.score({ dtype: 'float32', shape: [1, ...meta.schema.rowShape], data: new Float32Array(length) }))
      .length / area;
  const height = TILE + chunk.height;
  const panel = TILE * Math.max(1, Math.floor(canvasValues / (depth * height * TILE)));
  const [downs, acrosses] = [stretchesOf(scene.height, chunk.height), stretchesOf(scene.width, chunk.width)];

  for (let left = 0; left < scene.width; left += panel) {
    const canvas = new Canvas(left, { height, width: Math.min(panel, scene.width - left) }, depth);
    const columns = acrosses.filter(({ start }) => start < left + panel && start + chunk.width > left);
    const placeOf = (position: number) =>
      [downs[Math.floor(position / columns.length)]!, columns[position % columns.length]!] as const;
    const ahead = new ReadAhead(async (position) => {
      const [down, across] = placeOf(position);
      return (
        await reader.ask({ ask: 'window', scene: index, window: { ...chunk, top: down.start, left: across.start } })
      ).bands;
    }, length);
    const writeUpTo = async (line: number): Promise<void> => {
      while (canvas.top + TILE <= line) {
        await writer.write(canvas);
        canvas.advance(TILE);
      }
    };
    const positions = positionsFrom(0, downs.length * columns.length);
    ahead.expect(positions);
    for (let start = 0; start < positions.length; start += batchRows) {
      const scores = await scoreChunks(await ahead.take(positions.subarray(start, start + batchRows)), depth, request);
      for (const [i, planes] of scores.entries()) {
        const [down, across] = placeOf(start + i);
        await writeUpTo(down.start);
        canvas.add(planes, chunk.width, down, across);
      }
      // Rows that were read ahead come without a pause, and a signal needs one.
      await nextTurn();
    }
    await writeUpTo(scene.height + TILE - 1);
  }
}

/** Each chunk's scores, with NaN where it has no data. The net is spared the chunks that have none. */
async function scoreChunks(
  chunks: readonly Float32Array[],
  depth: number,
  { meta: { schema }, score }: SceneRequest,
): Promise<Float32Array[]> {
  const [length, area] = [sizeOf(schema.rowShape), sizeOf(schema.rowShape.slice(1))];
  const filled = chunks.filter((bands) => bands.subarray(0, area).some((value) => !Number.isNaN(value)));
  const data = new Float32Array(filled.length * length);
  filled.forEach((bands, i) => data.set(bands, i * length));
  scaleBands(data, schema);
  fillGaps(data);
  const scores =
    filled.length > 0 ? await score({ dtype: 'float32', shape: [filled.length, ...schema.rowShape], data }) : data;
  return chunks.map((bands) => {
    const i = filled.indexOf(bands);
    const own = i < 0 ? new Float32Array(depth * area) : scores.subarray(i * depth * area, (i + 1) * depth * area);
    for (let pixel = 0; pixel < area; pixel++) {
      if (Number.isNaN(bands[pixel])) for (let at = pixel; at < own.length; at += area) own[at] = NaN;
    }
    return own;
  });
}
