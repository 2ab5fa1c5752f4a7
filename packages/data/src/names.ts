import { byCodePoint, listOf, quote } from '#core';

const PLAIN_NUMBER = /^[+-]?(?:\d+(?:\.\d*)?|\.\d+)(?:e[+-]?\d+)?$/i;

function isPadding(character: string): boolean {
  return character <= ' ' || (character > '~' && /[\s\u200b]/.test(character));
}

/** Drops the spaces and invisible characters that exports leave around a text. */
export function tidy(text: string): string {
  let start = 0;
  let end = text.length;
  while (start < end && isPadding(text[start]!)) start++;
  while (end > start && isPadding(text[end - 1]!)) end--;
  return text.slice(start, end);
}

/** Two column names, or two categories, are the same if their keys are. */
export function keyOf(text: string): string {
  return tidy(text).normalize('NFKC').toLowerCase().replace(/\s+/g, ' ');
}

export const BOOLEANS: ReadonlyMap<string, number> = new Map([
  ['false', 0],
  ['true', 1],
]);

/** Like `keyOf`, and one party's `TRUE` is another's `1`. */
export function classKeyOf(text: string): string {
  const key = keyOf(text);
  return String(BOOLEANS.get(key) ?? key);
}

export function isPlainNumber(text: string): boolean {
  return PLAIN_NUMBER.test(text) && Number.isFinite(Number(text));
}

/** One spelling for `1`, `1.0` and `+1`. Codes too long for a float keep their digits. */
export function spellNumber(value: number, written: string): string {
  return Math.abs(value) > Number.MAX_SAFE_INTEGER ? written : String(value);
}

/** Each distinct value once, in its first spelling: in numeric order if all are numbers, else by code point. */
export function sortedUnion(values: Iterable<string>, key: (text: string) => string): string[] {
  const spellings = new Map<string, string>();
  for (const value of values) if (!spellings.has(key(value))) spellings.set(key(value), value);
  const numeric = [...spellings.keys()].every(isPlainNumber);
  return [...spellings]
    .map(([own, value]) => ({ value, number: numeric ? Number(own) : 0, text: keyOf(value) }))
    .sort((a, b) => a.number - b.number || byCodePoint(a.text, b.text))
    .map(({ value }) => value);
}

export function positionsByKey(values: readonly string[], key: (text: string) => string): Map<string, number> {
  return new Map(values.map((value, position) => [key(value), position]));
}

export function byName<T extends { readonly name: string }>(columns: readonly T[]): Map<string, T> {
  return new Map(columns.map((column) => [keyOf(column.name), column]));
}

/** Those of `values` that `known` has. */
export function among(values: readonly string[], known: readonly string[], key = keyOf): string[] {
  const keys = new Set(known.map(key));
  return values.filter((value) => keys.has(key(value)));
}

/** Those of `values` that `known` lacks. */
export function notAmong(values: readonly string[], known: readonly string[], key = keyOf): string[] {
  const keys = new Set(known.map(key));
  return values.filter((value) => !keys.has(key(value)));
}

export function quotedList(texts: readonly string[]): string {
  return listOf(texts.map(quote));
}
