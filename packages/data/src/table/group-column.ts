import { counted, quote } from '#core';
import { dataError } from '../bytes.js';
import { keyOf } from '../names.js';

/** Each row's group, spelt one way: case and spaces do not count, nor the ".0" that pandas puts after a whole number. */
export function groupKeys(texts: readonly string[]): string[] {
  return texts.map((text) => keyOf(text).replace(/^(\d+)[.,]0$/, '$1'));
}

/** A row without a group could belong to any. */
export function checkGroups(keys: readonly string[], column: string): void {
  const first = keys.indexOf('');
  if (first < 0) return;
  const rows = counted(keys.filter((key) => key === '').length, 'row');
  throw dataError(
    `the column ${quote(column)}, which dataset.group names, is empty in ${rows}, first in row ${first + 1} of the data. Fill it in, or delete those rows.`,
  );
}
