import { z } from 'zod';
import { EntenteError } from '../../errors.js';
import type { JsonObject } from '../../json.js';
import { parseSettings } from '../../settings.js';
import { quote } from '../../text.js';
import type { Job } from '../job.js';
import type { ConversionLog } from './conversion-log.js';
import { inOrder, kindOf, widthAfter, type KeyedNet } from './defines.js';
import { convertImage, readsPictures } from './image.js';
import type { View } from './view.js';

const MAX_CLASSES = 10_000;
const dtype = z.enum(['float', 'double', 'int', 'long']).default('float');

const tableSchema = z.strictObject({
  label_col: z.union([z.string(), z.int()]).nullish(),
  feature_dtype: dtype,
  // The loss decides the label's type and shape, so these three need only describe one value a row.
  label_dtype: dtype,
  flatten_label: z.boolean().optional(),
  label_shape: z
    .array(z.int())
    .refine((shape) => shape.slice(1).every((length) => length === 1), 'a table has one label a row. Remove it.')
    .nullish(),
});

interface Net {
  readonly net: KeyedNet;
  readonly loss: JsonObject;
  readonly task: Job['task'];
}

export function convertDataset(view: View, net: Net, notes: ConversionLog): JsonObject {
  const { dataset_name: name, dataset_param: given } = view;
  if (readsPictures(view, net.net)) return convertImage(view, notes);
  if (name && !/^table(\.py)?$/.test(name.value)) {
    throw new EntenteError(
      'job',
      `${name.place}: the data set ${quote(name.value)} has no equivalent. Convert the conf without it, then name a data set in the job.`,
    );
  }
  const place = given?.place ?? '';
  const param = parseSettings(tableSchema, given?.value ?? {}, place);
  const areCodes = param.feature_dtype !== 'double' && kindOf(inOrder(net.net)[0]?.[1]) === 'Embedding';
  if (param.feature_dtype !== 'float' && !areCodes) {
    const message = `${place}.feature_dtype: ${quote(param.feature_dtype)} has no equivalent: features are 32-bit floats, or codes for an Embedding. Remove it.`;
    throw new EntenteError('job', message);
  }
  // A data_transform takes the label out of the table, and hands it on under the name "label".
  const named = param.label_col?.toString();
  const label = (named ?? 'label') === 'label' ? (view.label_name?.value ?? named) : named;
  return { name: 'table', label, scale: 'none', classes: classesOf(net) };
}

/** In FATE a label is its output's position, even if a class occurs nowhere. */
function classesOf({ net, loss, task }: Net): string[] | undefined {
  const takesClasses =
    typeof loss.loss_fn === 'string' && /^(BCE|BCEWithLogits|CrossEntropy|NLL)Loss$/.test(loss.loss_fn);
  if (task === 'regression' || (task === 'auto' && !takesClasses)) return undefined;
  const outputs = task === 'binary' ? 1 : widthAfter(inOrder(net));
  if (outputs === undefined || outputs > MAX_CLASSES) return undefined;
  return Array.from({ length: Math.max(outputs, 2) }, (_, position) => String(position));
}
