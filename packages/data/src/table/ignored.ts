import { distance } from 'fastest-levenshtein';
import { nearest, quote } from '#core';
import { keyOf, notAmong, quotedList } from '../names.js';
import { DataRefusal } from '../refusal.js';
import type { ColumnNames } from './column-names.js';
import type { TableRequest } from './settings.js';

/** Only some parties may have a column to ignore. But one that is spelt another way would be used, and named to the server. */
export function checkIgnored(names: ColumnNames, features: readonly string[], request: TableRequest): void {
  const { settings, log, path } = request;
  const unknownNames = notAmong(
    settings.ignore.filter((name) => !names.has(name)),
    names.sheet.grid.traits?.flatMap(({ parent }) => parent ?? []) ?? [],
  );
  const remedy = 'Correct the name in the job or in the file, or list the columns that count under dataset.features';
  for (const unknown of unknownNames) {
    const own = wordsOf(unknown);
    const meant = nearest(
      unknown,
      features.filter((name) => areAlike(own, wordsOf(name))),
    );
    if (meant === undefined) continue;
    throw new DataRefusal(
      `there is no column ${quote(unknown)}, which dataset.ignore names. The nearest is ${quote(meant)}, which would be used. ${remedy}.`,
      `it has no column ${quote(unknown)}, which dataset.ignore names, but one of a similar name. ${remedy}`,
    );
  }
  if (unknownNames.length > 0)
    log.warn(`${path} has no column ${quotedList(unknownNames)} to ignore. Check the spelling.`);
}

/** Without accents. */
function wordsOf(name: string): string[] {
  const key = keyOf(name.slice(0, 200).replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2'));
  return (
    key
      .normalize('NFD')
      .replace(/\p{M}/gu, '')
      .match(/[\p{L}\p{N}]+/gu) ?? [key]
  );
}

/** A slip of the hand, or the same words with more. "age" for "name" is neither, nor is "id" within "humidity". */
function areAlike(a: readonly string[], b: readonly string[]): boolean {
  if (a.every((word) => b.includes(word)) || b.every((word) => a.includes(word))) return true;
  const [one, other] = [a.join(''), b.join('')];
  const letters = (text: string) => Array.from(text).sort().join('');
  return distance(one, other) <= Math.max(one.length, other.length) / 3 || letters(one) === letters(other);
}
