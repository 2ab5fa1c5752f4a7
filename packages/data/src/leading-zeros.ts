import { EntenteError, quote } from '#core';

/** A code as a spreadsheet saves it again. */
const bare = (value: string) => value.replace(/^0+(?=\d+$)/, '');

/**
 * Stops where one party's `02139` is another's `2139`, which would train as two categories. `reports` holds the
 * categories that each party names in the column. A party that has both spellings means two things by them.
 */
export function checkCodesMatch(column: string, reports: readonly (readonly string[])[]): void {
  const first = new Map<string, string>();
  for (const value of reports.flat()) {
    const variant = first.get(bare(value)) ?? value;
    first.set(bare(value), variant);
    if (variant === value || reports.some((own) => own.includes(variant) && own.includes(value))) continue;
    throw new EntenteError(
      'data',
      `The column ${quote(column)} has ${quote(variant)} at one party and ${quote(value)} at another, as when a program has taken codes for numbers. Export it again as text or, if they do differ, list the column's values under dataset.categories.`,
    );
  }
}
