import { z } from 'zod';
import { EntenteError, quote, type DataSchema } from '#core';
import { byName, classKeyOf, isPlainNumber, keyOf, notAmong, quotedList, spellNumber } from './names.js';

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
  features: nameList.min(1, 'name at least one column, or leave the key out.').optional(),
  classes: distinctList(classKeyOf).min(2, 'list at least two classes, or leave the key out.').optional(),
  categories: z.record(z.string(), nameList).optional(),
  scaling: z.record(z.string(), z.strictObject({ mean: z.number(), deviation: z.number().positive() })).optional(),
};

export const scaleSetting = z.enum(['standard', 'none']);

/** `text` sorts classes by code point even if they are numbers, as FATE and torchvision number class folders. */
export const classOrderSetting = z.enum(['natural', 'text']).default('natural');

/** Picks the declarations out of any data set's settings. */
export const declarationsSchema = z.object({
  ...declarationKeys,
  scale: scaleSetting.default('none'),
  class_order: classOrderSetting,
});

export type Declarations = z.output<typeof declarationsSchema>;

/** Spells declared classes as the readers spell labels, so that `"1.0"` in a job is the class `1`. */
export function spellClasses(classes: readonly string[]): string[] {
  return [...new Set(classes.map((name) => (isPlainNumber(name) ? spellNumber(Number(name), name) : name)))];
}

/** A section such as `categories`, by the keys of its column names. */
export function byColumn<T>(section: Readonly<Record<string, T>> = {}): Map<string, T> {
  return new Map(Object.entries(section).map(([name, value]) => [keyOf(name), value]));
}

/** The first column that `categories` or `scaling` names and that is not among `columns`. */
export function strayDeclaration(
  declared: Pick<Declarations, 'categories' | 'scaling'>,
  columns: readonly string[],
): string | undefined {
  for (const key of ['categories', 'scaling'] as const) {
    const [stray] = notAmong(Object.keys(declared[key] ?? {}), columns);
    if (stray !== undefined) return `dataset.${key} names ${quote(stray)}, which is not a feature. Check its spelling.`;
  }
  return undefined;
}

/** Refuses a declaration that a warm start's schema would overrule. Order counts, since it places inputs and outputs. */
export function checkInherited(declared: Declarations, { classes, columns }: DataSchema): void {
  const refuse = (key: string, held: string): never => {
    const message = `dataset.${key}: the model in initial_weights has ${held}, which a warm start keeps. Remove dataset.${key}, or export the weights as safetensors and start from those.`;
    throw new EntenteError('job', message);
  };
  const compare = (
    key: string,
    own: readonly string[] | undefined,
    held: readonly string[],
    spell = keyOf,
    of = '',
  ): void => {
    if (!own || (own.length === held.length && own.every((name, i) => spell(name) === spell(held[i]!)))) return;
    refuse(key, held.length === 0 ? `no ${key}${of}` : `the ${key} ${quotedList(held)}${of}, in this order`);
  };
  compare('classes', declared.classes, classes, classKeyOf);
  compare(
    'features',
    declared.features,
    columns.map(({ name }) => name),
  );
  const held = byName(columns);
  for (const [name, own] of Object.entries(declared.categories ?? {})) {
    const column = held.get(keyOf(name));
    compare('categories', own, column?.kind === 'category' ? column.categories : [], keyOf, ` in ${quote(name)}`);
  }
  for (const [name, { mean, deviation }] of Object.entries(declared.scaling ?? {})) {
    const column = held.get(keyOf(name));
    if (column?.kind !== 'number') refuse('scaling', `no number column ${quote(name)}`);
    else if (column.mean !== mean || column.deviation !== deviation)
      refuse('scaling', `the mean ${column.mean} and the deviation ${column.deviation} in ${quote(name)}`);
  }
}
