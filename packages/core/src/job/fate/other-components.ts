import { z } from 'zod';
import { EntenteError } from '../../errors.js';
import { parseSettings } from '../../settings.js';
import type { ConversionLog } from './conversion-log.js';
import type { Located, View } from './view.js';

const only = <T extends string | boolean | null>(value: T, advice: string) => z.literal(value, advice).optional();
// These matter only beside a switch that is refused, or say how FATE stores the table.
const idle = z.unknown().optional();

const transformSchema = z.strictObject({
  label_name: z.string().optional(),
  with_label: only(true, 'training needs labels. Set it to true.'),
  need_run: only(true, 'a data_transform that does not run has no equivalent. Remove the component.'),
  input_format: only('dense', 'only dense tables can be read. Save the data with one column per feature.'),
  missing_fill: only(false, "this has no equivalent. Remove it: an empty cell gets the federation's mean."),
  outlier_replace: only(false, 'this has no equivalent. Replace the outliers in the files, and remove it.'),
  with_match_id: only(false, 'this has no equivalent. Convert without it, and list that column under dataset.ignore.'),
  exclusive_data_type: only(null, 'this has no equivalent. Convert without it, and see dataset.categorical.'),
  data_type: z.enum(['float', 'float64'], 'features are read as floats. Remove it.').optional(),
  label_type: idle,
  output_format: idle,
  delimitor: idle,
  default_value: idle,
  missing_fill_method: idle,
  missing_impute: idle,
  outlier_replace_method: idle,
  outlier_impute: idle,
  outlier_replace_value: idle,
  tag_with_value: idle,
  tag_value_delimitor: idle,
  match_id_name: idle,
  match_id_index: idle,
});

/** Reads a component that stands beside the Homo-NN one: a reader, a data transform or an evaluation. */
export function readOtherComponent(name: string, { value, place }: Located, view: View, notes: ConversionLog): void {
  if (name.startsWith('reader') || 'table' in value) {
    notes.ignore(name, 'each party names its own file, with --data or --party');
  } else if (name.startsWith('eval') || 'eval_type' in value) {
    notes.ignore(name, 'score a model with --validate or `entente evaluate`');
  } else if (/^data_?(transform|io)/.test(name) || 'with_label' in value) {
    const label = parseSettings(transformSchema, value, place).label_name ?? view.label_name?.value ?? 'y';
    view.label_name = { value: label, place: `${place}.label_name` };
  } else if (value.need_run !== false) {
    throw new EntenteError(
      'job',
      `${place}: this component has no equivalent. Only Homo-NN carries over, with its reader, data_transform and evaluation. Remove it; for scaling, convert the conf and set dataset.scale.`,
    );
  }
}
