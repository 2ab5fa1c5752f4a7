import { existsSync } from 'node:fs';
import { stat } from 'node:fs/promises';
import { join } from 'node:path';
import { counted, EntenteError, listOf, printable, quote, SILENT, type JsonObject } from '#core';
import { signatureOf, TIFF_SIGNATURE } from '../../data/bytes.js';
import type { DataSource } from '../../data/dataset.js';
import { FILE_COLUMNS, imageSettings, PICTURE_SUFFIXES } from '../../data/image/settings.js';
import { classKeyOf, sortedUnion } from '../../data/names.js';
import { openData } from '../../data/open.js';
import { listFolder } from '../../data/streaming/folder.js';
import { partyLines } from './job-text.js';
import { labelUseOf, type StudyOptions } from './study.js';

type Options = Omit<StudyOptions, 'label'> & {
  readonly label?: string | undefined;
  readonly parties?: readonly string[] | undefined;
};

export interface PictureJob {
  readonly text: string;
  /** As in "Wrote a ... job". */
  readonly kind: string;
}

/** Larger pictures, and those of several sizes, are resized to this, at which a small net trains quickly. */
const SIDE = 64;
const SIZES_TO_COMPARE = 200;
const CHUNK = 32;
/** The labels of a starter job's data may be many: nothing is sent. */
const LIMITS = { maxCategories: 10_000 };

/**
 * A commented job for a folder of pictures, for GeoTIFF scenes or, given a label, for a table that lists pictures.
 * Undefined for anything else.
 */
export async function starterForPictures(path: string, options: Options): Promise<PictureJob | undefined> {
  if (options.label !== undefined) return listedImageJob(path, { ...options, label: options.label });
  const found = await stat(path).catch(() => undefined);
  if (found?.isFile()) return TIFF_SIGNATURE.test(await signatureOf(path)) ? rasterJob(path, path, options) : undefined;
  if (!found?.isDirectory()) return undefined;
  const { files } = await listFolder(path, PICTURE_SUFFIXES);
  const scene = files.find((file) => /^[^/]*\.tiff?$/i.test(file));
  if (scene !== undefined) return rasterJob(path, join(path, scene), options);
  const paths = files.map((file) => join(path, file));
  return imageJob(path, paths, options.task === 'regression' ? 'values' : 'classes', options);
}

async function listedImageJob(path: string, options: StudyOptions): Promise<PictureJob | undefined> {
  const { folder, ...format } = options.format ?? {};
  const { label, log } = options;
  const { readLabelTable } = await import('../../data/image/label-table.js');
  const settings = imageSettings.parse({ label });
  const request = { path, settings, labels: 'classes', purpose: 'predict', log: SILENT } as const;
  // Without a folder, an `id` column is no reason to search the disk, and absent pictures make it an ordinary table.
  const listed = await (folder === undefined
    ? readLabelTable({ ...request, format }, FILE_COLUMNS).catch(() => undefined)
    : readLabelTable({ ...request, format: { ...format, folder } }));
  if (!listed) return undefined;
  log.info(`${path} names pictures in ${listed.root}, so the job learns from those and from no column.`);
  const paths = listed.files.map((file) => join(listed.root, file));
  return imageJob(path, paths, await labelUseOf(path, { ...options, format }), options);
}

function open(
  path: string,
  dataset: JsonObject & { name: string },
  labels: 'classes' | 'values',
  options: Options,
): Promise<DataSource> {
  const { registry, format, log } = options;
  const define = { ...dataset, ...(options.classes && { classes: options.classes }) };
  return openData(define, registry, { path, labels, purpose: 'train', format, limits: LIMITS, log });
}

interface Ending {
  readonly declared: readonly string[];
  readonly last: readonly string[];
}

function numberEnding(layer: string): Ending {
  return { declared: [], last: [`  - ${layer}`, 'loss: { loss_fn: MSELoss }'] };
}

/** The `classes` line if they were named, and the net's last layer. */
function ending(source: DataSource, { classes: named }: Options, layer: (outputs: number) => string): Ending {
  const classes = named ?? sortedUnion(source.description.classes, classKeyOf);
  if (classes.length < 2) {
    throw new EntenteError('data', `The data has only the class ${quote(classes[0]!)}. Name every class with --class.`);
  }
  return {
    declared: named ? [`  classes: [${named.map((name) => printable(JSON.stringify(name))).join(', ')}]`] : [],
    last: [
      ...(named ? [] : ['  # If other parties have further classes, run init again with --class for each.']),
      `  - ${layer(classes.length)} # One for each class: ${listOf(classes.map(quote))}.`,
      'loss: { loss_fn: CrossEntropyLoss }',
    ],
  };
}

const convolution = (channels: number, more = 'kernel_size: 3, padding: 1'): string[] => [
  `  - { layer: Conv2d, out_channels: ${channels}, ${more} }`,
  '  - { layer: ReLU }',
];

function jobText(
  purpose: string,
  { rows }: DataSource,
  dataset: readonly string[],
  net: readonly string[],
  { parties }: Options,
): string {
  const batch = rows < 2000 ? 8 : 32;
  const lines = [
    `# ${purpose}`,
    '',
    ...partyLines(parties),
    'rounds: 20 # In each, every party trains, and the server averages their models.',
    '',
    'dataset:',
    ...dataset,
    '',
    "# Layers, losses and optimizers have PyTorch's names and arguments.",
    'nn_define:',
    ...net,
    'optimizer: { optimizer: Adam, lr: 0.002 }',
    `trainer: { name: fedavg, local_epochs: ${Math.min(5, Math.ceil((32 * batch) / rows))}, batch_size: ${batch} }`,
  ];
  return `${lines.join('\n')}\n`;
}

/** Whether some of the pictures, from all over the list, are small and of one size. */
async function areSmallAndAlike(paths: readonly string[]): Promise<boolean> {
  const [{ glance }, { headerOf }] = await Promise.all([
    import('../../data/image/glance.js'),
    import('../../data/image/decode.js'),
  ]);
  const some = paths.filter((_, i) => i % Math.ceil(paths.length / SIZES_TO_COMPARE) === 0);
  const { kinds } = await glance(some);
  const sizes = await Promise.all(some.map(async (path, i) => (await headerOf({ path, kind: kinds[i]! })).autoOrient));
  return sizes.every(
    ({ height, width }) => height === sizes[0]!.height && width === sizes[0]!.width && Math.max(height, width) <= SIDE,
  );
}

async function imageJob(
  path: string,
  paths: readonly string[],
  labels: 'classes' | 'values',
  options: Options,
): Promise<PictureJob> {
  const { label } = options;
  const resizes = !(await areSmallAndAlike(paths));
  const source = await open(path, { name: 'image', label, ...(resizes && { resize: SIDE }) }, labels, options);
  const [channels, ...sides] = source.description.rowShape;
  const dense = (outputs: number): string => `{ layer: Linear, out_features: ${outputs} }`;
  const { declared, last } = labels === 'classes' ? ending(source, options, dense) : numberEnding(dense(1));
  const dataset = [
    ...(label === undefined
      ? ['  name: image # One folder for each class.']
      : ['  name: image # A table of file names and labels.', `  label: ${printable(JSON.stringify(label))}`]),
    `  mode: ${channels === 1 ? 'grey' : 'rgb'}`,
    ...(resizes ? [`  resize: ${SIDE} # The shorter side. The middle square is kept.`] : []),
    ...declared,
    "  scale: standard # With the federation's mean and deviation of each channel.",
    '  # augment: { flip: horizontal, crop: 2, brightness: 0.1 } # If a mirrored picture keeps its class.',
  ];
  const stages = [16, 32, 64].filter((_, stage) => stage === 0 || Math.min(...sides) >= 12 * 2 ** stage);
  const pooling = Math.min(...sides) >= 4 ? ['  - { layer: MaxPool2d, kernel_size: 2 }'] : [];
  const net = [...stages.flatMap((width) => [...convolution(width), ...pooling]), '  - { layer: Flatten }', ...last];
  const purpose = `${labels === 'classes' ? 'Sorts pictures into classes' : 'Predicts a number for each picture'}. The sizes suit about ${counted(source.rows, 'picture')} at each party.`;
  return { kind: 'picture', text: jobText(purpose, source, dataset, net, options) };
}

async function rasterJob(path: string, scene: string, options: Options): Promise<PictureJob> {
  const { labelPathOf } = await import('../../data/raster/scenes.js');
  const pattern = options.format?.labels;
  const labelled = pattern !== undefined || options.classes !== undefined || existsSync(labelPathOf(scene));
  const labels = labelled && options.task !== 'regression' ? 'classes' : 'values';
  const source = await open(
    path,
    { name: 'raster', chunk: CHUNK, target: labelled ? 'labels' : 'input' },
    labels,
    options,
  );
  const bands = source.description.rowShape[0]!;
  const perPixel = (outputs: number): string => `{ layer: Conv2d, out_channels: ${outputs}, kernel_size: 1 }`;
  const { declared, last } =
    labels === 'classes' ? ending(source, options, perPixel) : numberEnding(perPixel(labelled ? 1 : bands));
  const dataset = [
    '  name: raster',
    labelled
      ? "  target: labels # Each scene's are in NAME_labels.tif beside it, or where --data-format labels=PATH says."
      : '  target: input # No NAME_labels.tif lies beside the scene, so the net learns to restore its input.',
    `  chunk: ${CHUNK} # The net sees squares of so many pixels.`,
    ...declared,
    "  scale: standard # With the federation's mean and deviation of each band.",
    '  augment: { flip: both, turn: true }',
  ];
  const body = labelled
    ? [...convolution(16), ...convolution(16)]
    : [
        ...convolution(16, 'kernel_size: 4, stride: 2, padding: 1'),
        '  - { layer: Upsample, scale_factor: 2 }',
        ...convolution(16),
      ];
  const purpose = `${labelled ? 'Labels each pixel of' : 'An autoencoder for'} scenes of ${counted(bands, 'band')}. The sizes suit about ${counted(source.rows, 'chunk')} at each party.`;
  return { kind: 'raster', text: jobText(purpose, source, dataset, [...body, ...last], options) };
}
