import { z } from 'zod';
import type { OpenRequest } from '../dataset.js';
import { classOrderSetting, declarationKeys, nameSetting, scaleSetting, spellClasses } from '../declarations.js';
import { augmentationFault, augmentSetting } from '../streaming/augment.js';
import { sidesSetting, sizeFrom, type Size } from '../streaming/size.js';
import { formatKeys } from '../table/settings.js';

export const PICTURE_SUFFIXES = ['.png', '.jpg', '.jpeg', '.jpe', '.jfif', '.tif', '.tiff', '.webp'];

/** What a table's column of file names is usually called. */
export const FILE_COLUMNS = ['file', 'filename', 'file_name', 'path', 'image', 'image_id'];

/** ITU-R 601, as Pillow turns colour into grey. */
export const LUMA = [0.299, 0.587, 0.114] as const;

const suffix = z.string().min(1);

/** FATE's parameters that have no other name here. */
const fateKeys = {
  center_crop_shape: sidesSetting.nullish(),
  generate_id_from_file_name: z.boolean().default(true),
  return_label: z
    .literal(true, 'training needs the labels, and predict does without them by itself. Remove it.')
    .optional(),
  float64: z.literal(false, 'the net computes in float32. Remove it.').optional(),
  // The loss decides the label's type.
  label_dtype: z.enum(['long', 'int', 'float', 'double']).optional(),
};

export const imageSettings = z
  .strictObject({
    file: nameSetting.optional().describe("A table's column of file names."),
    label: nameSetting.optional().describe("A table's column of labels."),
    group: nameSetting.optional().describe("A table's column whose equal values keep their pictures together."),
    file_suffix: z
      .union([suffix.transform((one) => [one]), z.array(suffix).min(1)])
      .default(PICTURE_SUFFIXES)
      .describe('Files with other suffixes are skipped.'),
    mode: z.enum(['grey', 'gray', 'rgb']).optional().describe('By default grey if every picture is, otherwise rgb.'),
    background: z.enum(['black', 'white']).default('black').describe('What shows through a transparent pixel.'),
    resize: sidesSetting
      .optional()
      .describe('A number scales the shorter side and keeps the middle square. [height, width] stretches.'),
    center_crop: z
      .union([z.boolean(), sidesSetting])
      .optional()
      .describe('The size that is cut from the middle, after resize.'),
    augment: augmentSetting.optional(),
    classes: declarationKeys.classes,
    class_order: classOrderSetting,
    scale: scaleSetting.default('none'),
    positive: declarationKeys.positive,
    scaling: declarationKeys.scaling,
    ...formatKeys,
    ...fateKeys,
  })
  .transform(({ center_crop: cropping, center_crop_shape: shape, classes, ...settings }, context) => {
    const sides = typeof cropping === 'boolean' ? (cropping ? shape : undefined) : (cropping ?? shape);
    if (cropping === true && !sides)
      context.addIssue('center_crop needs a size. Give it a number, or [height, width].');
    if (cropping && cropping !== true && shape) context.addIssue('center_crop has a size. Remove center_crop_shape.');
    if (settings.scaling && settings.scale !== 'standard') context.addIssue('scaling needs scale: standard. Add that.');
    const crop = sides ? sizeFrom(sides) : undefined;
    const size: Size | undefined = crop ?? (settings.resize === undefined ? undefined : sizeFrom(settings.resize));
    const fault = size && augmentationFault(settings.augment, size);
    if (fault) context.addIssue(fault);
    return {
      ...settings,
      crop,
      size,
      classes: classes && settings.class_order !== 'text' ? spellClasses(classes) : classes,
    };
  });

export type ImageSettings = z.output<typeof imageSettings>;
export type ImageRequest = OpenRequest<ImageSettings>;
