import { z } from 'zod';
import type { JsonObject } from '../../json.js';
import { parseSettings } from '../../settings.js';
import type { ConversionLog } from './conversion-log.js';
import { inOrder, kindOf, type KeyedNet } from './defines.js';
import type { View } from './view.js';

const side = z.int().min(1);

const keys = {
  center_crop: z.boolean().default(false),
  center_crop_shape: z
    .union([side, z.tuple([side]).transform(([both]) => both), z.tuple([side, side])], 'give [height, width].')
    .nullish(),
  generate_id_from_file_name: z.boolean().default(true),
  file_suffix: z.string().optional(),
  return_label: z.literal(true, 'training needs the labels. Remove it.').optional(),
  float64: z.literal(false, 'the net computes in float32. Remove it.').optional(),
};

const imageSchema = z
  // The loss decides the label's type.
  .strictObject({ ...keys, label_dtype: z.enum(['long', 'float', 'double']).optional() })
  .refine((param) => !param.center_crop || param.center_crop_shape, 'center_crop needs center_crop_shape. Add it.');

/** Without a name, FATE tries each data set on the party's path. Here the parameters or the first layer must tell. */
export function readsPictures({ dataset_name: name, dataset_param: given }: View, net: KeyedNet): boolean {
  if (name) return /^image(\.py)?$/.test(name.value);
  return Object.keys(given?.value ?? {}).some((key) => key in keys) || kindOf(inOrder(net)[0]?.[1]) === 'Conv2d';
}

/** FATE reads every picture as RGB, and numbers the class folders in the order of their names as text. */
export function convertImage({ dataset_param: given }: View, notes: ConversionLog): JsonObject {
  const param = parseSettings(imageSchema, given?.value ?? {}, given?.place ?? '');
  if (param.file_suffix !== undefined) {
    notes.ignore('file_suffix', "in FATE it only shortens the ids, and here an id is the picture's path");
  }
  return {
    name: 'image',
    mode: 'rgb',
    class_order: 'text',
    center_crop: param.center_crop ? param.center_crop_shape! : undefined,
    generate_id_from_file_name: param.generate_id_from_file_name ? undefined : false,
  };
}
