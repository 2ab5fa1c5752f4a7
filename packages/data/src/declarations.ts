import { z } from 'zod';
import { byCodePoint, quote } from '#core';
import type { OpenRequest } from './dataset.js';
import { classKeyOf, isPlainNumber, keyOf, notAmong, sortedUnion, spellNumber } from './names.js';

/** YAML reads an unquoted `2024` or `true` as something other than text. */
export const nameSetting = z.union([z.string(), z.number(), z.boolean()]).transform(String);

function distinctList(key: (text: string) => string) {
  return z.array(nameSetting).superRefine((values, context) => {
    const seen = new Set<string>();
    for (const value of values) {
      if (seen.has(key(value))) context.addIssue(`${quote(value)} is listed twice. Remove one.`);
      seen.add(key(value));
    }
  });
}

export const nameList = distinctList(keyOf);

/** The keys of `dataset` that settle in advance what the parties would otherwise agree on. */
export const declarationKeys = {
  features: nameList
    .min(1, 'name at least one column, or leave the key out.')
    .optional()
    .describe(
      'The columns that the net gets, in this order; a file may then have others. By default, all that have no other role.',
    ),
  classes: distinctList(classKeyOf)
    .min(2, 'list at least two classes, or leave the key out.')
    .optional()
    .describe('The classes, in this order. Of two, the second is the positive one, unless positive names the other.'),
  positive: nameSetting
    .optional()
    .describe('Of two classes, the one to be found. By default, the second of classes, else the rarer.'),
  categories: z
    .record(z.string(), nameList)
    .optional()
    .describe('For each column, its categories. Any other value counts as empty.'),
  scaling: z
    .record(
      z.string(),
      z.strictObject({
        mean: z.number().describe('What is subtracted, and what fills an empty cell.'),
        deviation: z.number().positive().describe('What the value is then divided by.'),
      }),
    )
    .optional()
    .describe(
      "For every number column, and a label that is scaled, a mean and a deviation in place of the parties' own. An array's columns are 0, 1 and so on; a picture's grey, or red, green and blue; a raster's band1, band2 and so on.",
    ),
};

export const acceptDifferencesSetting = z
  .union([z.boolean(), nameList], 'give a list of columns, or true for all.')
  .optional()
  .describe('Columns whose values really differ between the parties, and need not stop the run.');

export const scaleSetting = z
  .enum(['standard', 'none'])
  .describe('standard turns a number into (value - mean) / deviation.');

export const classOrderSetting = z
  .enum(['natural', 'text'])
  .default('natural')
  .describe('text sorts classes by code point even if they are numbers, as FATE and torchvision do.');

/** Picks the declarations out of any data set's settings. */
export const declarationsSchema = z.object({
  ...declarationKeys,
  scale: scaleSetting.default('none'),
  class_order: classOrderSetting,
});

export type Declarations = z.output<typeof declarationsSchema>;

/** A schema that is already fixed decides, since a job that warm-starts need not repeat `scale`. */
export function isStandardised({ schema, settings }: OpenRequest<Pick<Declarations, 'scale'>>): boolean {
  return schema?.standardised ?? settings.scale === 'standard';
}

/** Each class once, in the order that `class_order` names. */
export function orderedClasses(classes: readonly string[], order: Declarations['class_order']): string[] {
  const union = sortedUnion(classes, classKeyOf);
  return order === 'text' ? union.sort(byCodePoint) : union;
}

/** Spells declared classes as the readers spell labels, so that `"1.0"` in a job is the class `1`. */
export function spellClasses(classes: readonly string[]): string[] {
  return [...new Set(classes.map((name) => (isPlainNumber(name) ? spellNumber(Number(name), name) : name)))];
}

/** A section such as `categories`, by the keys of its column names. */
export function byColumn<T>(section: Readonly<Record<string, T>> = {}): Map<string, T> {
  return new Map(Object.entries(section).map(([name, value]) => [keyOf(name), value]));
}

/** The first column that `categories` or `scaling` names and that is not among `columns`. */
export function unknownDeclaredColumn(
  declared: Pick<Declarations, 'categories' | 'scaling'>,
  columns: readonly string[],
): string | undefined {
  for (const key of ['categories', 'scaling'] as const) {
    const [unknown] = notAmong(Object.keys(declared[key] ?? {}), columns);
    if (unknown !== undefined)
      return `dataset.${key} names ${quote(unknown)}, which is not a feature. Check its spelling.`;
  }
  return undefined;
}
