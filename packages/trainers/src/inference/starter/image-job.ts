import { join } from 'node:path';
import { counted, SILENT, SMALLEST_CELL } from '#core';
import { FILE_COLUMNS, imageSettings } from '../../data/image/settings.js';
import { shareOf } from './columns.js';
import { classEnding, convnetJob, convolution, numberEnding, openSample } from './convnet.js';
import type { PictureJob, PictureOptions } from './convnet.js';
import { yamlText } from './job-text.js';
import { labelUseOf, type StudyOptions } from './study.js';

/** Larger pictures, and those of several sizes, are resized to this, at which a small net trains quickly. */
const SIDE = 64;
const SIZES_TO_COMPARE = 200;

/** Undefined if the table lists no pictures. */
export async function listedImageJob(path: string, options: StudyOptions): Promise<PictureJob | undefined> {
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

/** `paths` are the pictures of the folder or table at `path`. */
export async function imageJob(
  path: string,
  paths: readonly string[],
  labels: 'classes' | 'values',
  options: PictureOptions,
): Promise<PictureJob> {
  const { label } = options;
  const resizes = !(await areSmallAndAlike(paths));
  const source = await openSample(path, { name: 'image', label, ...(resizes && { resize: SIDE }) }, labels, options);
  const [channels, ...sides] = source.description.rowShape;
  const dense = (outputs: number): string => `{ layer: Linear, out_features: ${outputs} }`;
  const { declared, last } = labels === 'classes' ? classEnding(source, options, dense) : numberEnding(dense(1));
  const dataset = [
    ...(label === undefined
      ? ['  name: image # One folder for each class.']
      : ['  name: image # A table of file names and labels.', `  label: ${yamlText(label)}`]),
    `  mode: ${channels === 1 ? 'grey' : 'rgb'}`,
    ...(resizes ? [`  resize: ${SIDE} # The shorter side. The middle square is kept.`] : []),
    ...declared,
    shareOf(source.rows) < SMALLEST_CELL
      ? '  scale: none # A party may have too few pictures to give the sums that standard needs.'
      : "  scale: standard # With the federation's mean and deviation of each channel.",
    '  # augment: { flip: horizontal, crop: 2, brightness: 0.1 } # If a mirrored picture keeps its class.',
  ];
  const stages = [16, 32, 64].filter((_, stage) => stage === 0 || Math.min(...sides) >= 12 * 2 ** stage);
  const pooling = Math.min(...sides) >= 4 ? ['  - { layer: MaxPool2d, kernel_size: 2 }'] : [];
  const net = [...stages.flatMap((width) => [...convolution(width), ...pooling]), '  - { layer: Flatten }', ...last];
  const purpose = `${labels === 'classes' ? 'Sorts pictures into classes' : 'Predicts a number for each picture'}. The sizes suit about ${counted(source.rows, 'picture')} at each party.`;
  return { kind: 'picture', text: convnetJob(purpose, source, dataset, net, options) };
}
