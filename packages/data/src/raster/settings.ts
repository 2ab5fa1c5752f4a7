import { z } from 'zod';
import { parseSettings } from '#core';
import type { OpenRequest } from '../dataset.js';
import { declarationKeys, scaleSetting, spellClasses } from '../declarations.js';
import { augmentationFault, augmentSetting } from '../streaming/augment.js';
import { sidesSetting, sizeFrom } from '../streaming/size.js';
import { cacheSetting } from '../streaming/cache-size.js';

export const DEFAULT_LABELS = '{name}_labels.tif';
const MAX_CHUNK_SIDE = 4096;

const bandList = z
  .array(z.int().min(1))
  .min(1)
  .refine((bands) => new Set(bands).size === bands.length, 'a band is listed twice. Remove one.');
const noData = z.union([z.number(), z.literal('none')], 'give a number, or none.');

export const rasterSettings = z
  .strictObject({
    chunk: sidesSetting
      .default(64)
      .describe('The side of the pieces that the net sees, or [height, width]. At most 4,096.'),
    stride: sidesSetting.optional().describe('How far apart training chunks begin. By default, chunk.'),
    overlap: z.int().min(0).optional().describe('In place of stride: chunk minus stride.'),
    target: z
      .enum(['labels', 'input'])
      .default('labels')
      .describe('labels reads a label raster, and input makes an autoencoder.'),
    // The server writes the job, so it may not lead a party out of the folder that the party has named.
    labels: z
      .string()
      .refine(
        (path) => path !== '' && !/^[/\\]|^\w:|(?:^|[/\\])\.\.(?:[/\\]|$)/.test(path),
        "give a path within the scene's folder. For another place, each party can give --data-format labels=PATH.",
      )
      .optional()
      .describe(
        `The label raster, within the scene's folder: ${DEFAULT_LABELS} by default. {name} is the scene's name without its suffix.`,
      ),
    bands: bandList
      .optional()
      .describe('The bands that the net gets, from 1, in this order. By default, all but alpha.'),
    nodata: noData.optional().describe("The value that marks no data. By default, the file's."),
    label_nodata: noData.optional().describe('The same as nodata, for the label raster.'),
    augment: augmentSetting.optional().describe('Random changes to training chunks. Their labels move with them.'),
    classes: declarationKeys.classes.transform((classes) => classes && spellClasses(classes)),
    scale: scaleSetting.default('standard'),
    positive: declarationKeys.positive,
    scaling: declarationKeys.scaling,
  })
  .transform(({ overlap, ...settings }, context) => {
    const chunk = sizeFrom(settings.chunk);
    const stride = sizeFrom(settings.stride ?? [chunk.height - (overlap ?? 0), chunk.width - (overlap ?? 0)]);
    const faults = [
      Math.max(chunk.height, chunk.width) > MAX_CHUNK_SIDE &&
        `chunk may be at most ${MAX_CHUNK_SIDE} pixels. Lower it.`,
      overlap !== undefined &&
        settings.stride !== undefined &&
        'stride is chunk minus overlap. Give only one of the two.',
      Math.min(stride.height, stride.width) < 1 && 'overlap must be less than chunk. Lower it.',
      settings.target === 'input' &&
        (settings.labels ?? settings.label_nodata) !== undefined &&
        'target: input reads no label raster. Remove labels and label_nodata.',
      settings.classes?.some((name) => !/^-?\d+$/.test(name)) &&
        'classes are the whole numbers in the label raster. List those.',
      settings.scaling && settings.scale !== 'standard' && 'scaling needs scale: standard. Remove one.',
      augmentationFault(settings.augment, chunk),
    ];
    for (const fault of faults) if (fault) context.addIssue(fault);
    return { ...settings, chunk, stride };
  });

export type RasterSettings = z.output<typeof rasterSettings>;
export type RasterRequest = OpenRequest<RasterSettings>;

const typedNoData = z.preprocess(
  (text) => (typeof text === 'string' && Number.isFinite(Number(text)) ? Number(text) : text),
  noData,
);

const formatSchema = z.strictObject({
  labels: z.string().optional(),
  bands: z.preprocess((text) => String(text).split(',').map(Number), bandList).optional(),
  nodata: typedNoData.optional(),
  label_nodata: typedNoData.optional(),
  cache: cacheSetting,
});

/** The job's settings under this party's `--data-format` flags, with its cache's size in bytes. */
export type OwnSettings = RasterSettings & { readonly cache: number };

export function ownSettings({ settings, format }: Pick<RasterRequest, 'settings' | 'format'>): OwnSettings {
  return { ...settings, ...parseSettings(formatSchema, format ?? {}, '--data-format', 'usage') };
}
