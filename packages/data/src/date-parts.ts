// The features that a job makes from dates.
import { z } from 'zod';
import { quote, type DatePart } from '#core';
import { daysOf, isDate, writtenDate } from './dates.js';
import { nameSetting } from './declarations.js';
import { keyOf, notAmong } from './names.js';

const A_DAY = /^\d{4}-\d\d-\d\d$/;
const HOW = 'give since, with another column or a day as YYYY-MM-DD, or parts, of year, month and weekday.';

/** The parts that are categories. Every party knows them, so none has to be named. */
export const CALENDAR: Partial<Record<DatePart['part'], string[]>> = {
  month: ['Jan', 'Feb', 'Mar', 'Apr', 'May', 'Jun', 'Jul', 'Aug', 'Sep', 'Oct', 'Nov', 'Dec'],
  weekday: ['Mon', 'Tue', 'Wed', 'Thu', 'Fri', 'Sat', 'Sun'],
};

const dateUse = z
  .strictObject({
    since: nameSetting
      .refine((text) => A_DAY.test(text) === isDate(text), 'give another column, or a real day as YYYY-MM-DD.')
      .optional()
      .describe('Gives the feature COLUMN:days: the days since another column, or since a day such as 2020-01-01.'),
    parts: z
      .array(z.enum(['year', 'month', 'weekday']))
      .optional()
      .describe(
        'Gives the number COLUMN:year, and the categories COLUMN:month (Jan to Dec) and COLUMN:weekday (Mon to Sun).',
      ),
  })
  .refine(({ since, parts = [] }) => since !== undefined || parts.length > 0, HOW);

export const datesSetting = z
  .record(z.string(), dateUse)
  .optional()
  .describe('How to use each column of dates. Any other is left out.');

export function datePartsOf(dates: z.output<typeof datesSetting> = {}): DatePart[] {
  return Object.entries(dates).flatMap(([column, { since, parts = [] }]): DatePart[] => [
    ...(since === undefined ? [] : [{ column, part: 'days' as const, since }]),
    ...[...new Set(parts)].map((part) => ({ column, part })),
  ]);
}

/** The feature's name. */
export function partName({ column, part }: DatePart): string {
  return `${column}:${part}`;
}

/** The day that `days` counts from, as days since 1970 began. Undefined if it counts from a column. */
export function fixedStart({ since = '' }: DatePart): number | undefined {
  const date = A_DAY.test(since) ? writtenDate(since) : undefined;
  return date && daysOf(date, 'day first');
}

/** The file's columns that a feature is read from. */
export function sourcesOf({ name, fromDate }: { name: string; fromDate?: DatePart | undefined }): string[] {
  if (!fromDate) return [name];
  const { column, since } = fromDate;
  return since === undefined || fixedStart(fromDate) !== undefined ? [column] : [column, since];
}

/** The columns of dates that these parts are made from, each once. */
export function dateColumnsOf(parts: readonly DatePart[]): string[] {
  const names = parts.flatMap((fromDate) => sourcesOf({ name: '', fromDate }));
  return [...new Map(names.map((name) => [keyOf(name), name])).values()];
}

/** `features` with the parts in place of the dates that they are made from, and at the end if those are not listed. */
export function withDateParts(features: readonly string[], parts: readonly DatePart[]): string[] {
  const dates = new Set(dateColumnsOf(parts).map(keyOf));
  const own = (name: string): string[] => parts.filter(({ column }) => keyOf(column) === keyOf(name)).map(partName);
  const placed = features.flatMap((name) => (dates.has(keyOf(name)) ? notAmong(own(name), features) : [name]));
  return [...placed, ...notAmong(parts.map(partName), placed)];
}

export function describePart({ column, part, since = '' }: DatePart): string {
  return part === 'days' ? `the days from ${quote(since)} to ${quote(column)}` : `the ${part} of ${quote(column)}`;
}
