import { z } from 'zod';
import { parseSettings, quote } from '#core';
import { CALENDAR, dateColumnsOf, datePartsOf, partName, withDateParts } from '../date-parts.js';
import { orderOfFormat } from '../dates.js';
import {
  acceptDifferencesSetting,
  declarationKeys,
  nameList,
  nameSetting,
  scaleSetting,
  spellClasses,
  type Declarations,
} from '../declarations.js';
import { inputKeys, type InputSettings } from '../inputs.js';
import { among, keyOf, notAmong } from '../names.js';
import { parseEdits, type Edits } from './edits.js';
import { recodeSetting } from './recode.js';

// As in FATE.
export const DEFAULT_LABELS = ['y', 'label', 'target'];
export const DEFAULT_IDS = ['id', 'sid'];

export const SEPARATOR_NAMES = { tab: '\t', semicolon: ';', pipe: '|', comma: ',', space: ' ' } as const;
const separators = new Map<string, string>([...Object.entries(SEPARATOR_NAMES), ['\\t', '\t']]);

function isEncoding(label: string): boolean {
  try {
    new TextDecoder(label);
    return true;
  } catch {
    return false;
  }
}

/** How a file is written. A job gives these for all parties, and a party's own `--data-format` overrides them. */
export const formatKeys = {
  separator: z
    .string()
    .transform((name) => separators.get(name) ?? name)
    .refine((text) => /^[\t ,;:|^~!#@]$/.test(text), 'give comma, semicolon, tab, pipe, space or one of : ^ ~ ! # @.')
    .optional()
    .describe(
      "What stands between a text file's cells: comma, semicolon, tab, pipe, space or one of : ^ ~ ! # @. A sep= line goes first.",
    ),
  decimal: z
    .enum(['point', 'comma', '.', ','])
    .transform((mark) => (mark === 'point' || mark === '.' ? 'point' : 'comma'))
    .optional()
    .describe('The decimal mark.'),
  encoding: z
    .string()
    .refine(isEncoding, 'give an encoding such as utf-8, windows-1252 or shift_jis.')
    .optional()
    .describe(
      "A text file's encoding by its WHATWG name, such as windows-1252 (Excel's plain CSV in the West). A byte-order mark goes first.",
    ),
  header: z
    .union([z.int().min(1), z.literal('none')], 'give a line from 1, or none.')
    .optional()
    .describe('The line or sheet row that holds the column names, from 1. With none, columns are named by position.'),
  sheet: nameSetting.optional().describe("A workbook's sheet, by name or by position from 1."),
  date_format: z
    .string()
    .refine(orderOfFormat, 'give DD/MM/YYYY or MM/DD/YYYY. Dates that start with the year or name the month need none.')
    .optional()
    .describe('Whether a date such as 03/04/2024 is DD/MM/YYYY or MM/DD/YYYY.'),
  missing: z
    .array(nameSetting)
    .optional()
    .describe("More spellings of an empty cell. A party's own, as in --data-format missing=-999,n.d., add to these."),
};

const formatSchema = z.strictObject(formatKeys);

export type Format = z.output<typeof formatSchema> & { readonly edits?: Edits };

/** Reads a party's `--data-format KEY=VALUE` flags. */
export function parseFormat(flags: Readonly<Record<string, string>> = {}): Format {
  const { edits, others } = parseEdits(flags);
  const { header, missing, ...rest } = others;
  const given = {
    ...rest,
    ...(header !== undefined && { header: /^\d+$/.test(header) ? Number(header) : header }),
    ...(missing !== undefined && { missing: missing.split(',') }),
  };
  return { ...parseSettings(formatSchema, given, '--data-format', 'usage'), ...(edits && { edits }) };
}

/** A party's flags win over the job, but its spellings of an empty cell add to the job's. */
export function formatOf(job: Format, flags: Readonly<Record<string, string>> | undefined): Format {
  const own = parseFormat(flags);
  return { ...job, ...own, missing: [...(job.missing ?? []), ...(own.missing ?? [])] };
}

/** Names both ways to give a format key: "--data-format decimal=comma (or dataset.decimal in the job)". */
export function formatAdvice(key: keyof Format, ...values: string[]): string {
  return `${values.map((value) => `--data-format ${key}=${value}`).join(' or ')} (or dataset.${key} in the job)`;
}

export const tableSettings = z
  .strictObject({
    label: nameSetting.optional().describe('The column to predict. By default y, label or target.'),
    id: nameSetting
      .optional()
      .describe(
        'The column that names the rows in predictions. By default id, sid or a nameless index. It is no feature.',
      ),
    weight: nameSetting.optional().describe('A column of sample weights, 0 or more.'),
    group: nameSetting
      .optional()
      .describe('A column, such as the patient, whose equal values keep their rows together. It is no feature.'),
    ignore: nameList
      .default([])
      .describe(
        'Columns to leave out. A name that the file lacks is an error if a feature has a similar one, and else a warning.',
      ),
    categorical: nameList
      .default([])
      .describe('Columns to read as text even where they hold numbers. The label may be among them.'),
    numeric: nameList.default([]).describe('Columns to read as numbers even where they have leading zeros.'),
    scale: scaleSetting.default('standard'),
    ...declarationKeys,
    ...inputKeys,
    recode: recodeSetting,
    accept_differences: acceptDifferencesSetting,
    ...formatKeys,
  })
  .superRefine((settings, context) => {
    const [both] = among(settings.numeric, [...settings.categorical, ...Object.keys(settings.categories ?? {})]);
    if (both !== undefined)
      context.addIssue(`the column ${quote(both)} is under numeric, but has categories too. Remove it from one.`);
    const dates = dateColumnsOf(datePartsOf(settings.dates));
    const { label = DEFAULT_LABELS, weight = [], categories = {} } = settings;
    // A date that another is only counted from gives no input of its own, so it may be ignored too.
    const ignored = among(settings.ignore, Object.keys(settings.dates ?? {}));
    const [taken] = among(dates, [label, weight, ignored, Object.keys(categories)].flat());
    if (taken !== undefined)
      context.addIssue(
        `the column ${quote(taken)} is under dates, but is the label, a weight, ignored or given categories. Remove it from one.`,
      );
    const roles = new Map<string, string>();
    for (const role of ['label', 'weight', 'features', 'id', 'group', 'ignore'] as const) {
      for (const name of [settings[role] ?? []].flat()) {
        const other = roles.get(keyOf(name));
        // An id and a group are left out of the features anyway, and one column can be both.
        if (other !== undefined && (other === role || (other !== 'id' && other !== 'group'))) {
          context.addIssue(`the column ${quote(name)} is under both ${other} and ${role}. Remove it from one.`);
        }
        roles.set(keyOf(name), role);
      }
    }
  })
  .transform(({ classes, ...settings }) => ({
    ...settings,
    ...withDates(settings),
    classes: classes && !labelIsCode(settings) ? spellClasses(classes) : classes,
  }));

/** The features and categories that the job declares, with those that follow from its dates. */
function withDates({
  dates,
  features,
  categories,
}: Pick<InputSettings, 'dates'> & Pick<Declarations, 'features' | 'categories'>): Pick<
  Declarations,
  'features' | 'categories'
> {
  const parts = datePartsOf(dates);
  if (parts.length === 0) return {};
  const named = parts.flatMap((part) => (CALENDAR[part.part] ? [[partName(part), CALENDAR[part.part]!] as const] : []));
  return {
    features: features && withDateParts(features, parts),
    categories: { ...categories, ...Object.fromEntries(named) },
  };
}

/** Whether `categorical` lists the label, so that `1` and `1.0` are two classes. */
export function labelIsCode({ label, categorical }: { label?: string | undefined; categorical: string[] }): boolean {
  return notAmong(categorical, label === undefined ? DEFAULT_LABELS : [label]).length < categorical.length;
}

export type TableSettings = z.output<typeof tableSettings>;
