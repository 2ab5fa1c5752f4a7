// Whether parties write one category or class in different ways.
import { EntenteError, listOf, quote, type DataDescription } from '#core';
import type { Recoded } from './census.js';
import { byColumn, type Declarations } from './declarations.js';
import { byName, classKeyOf, isPlainNumber, keyOf, quotedList } from './names.js';
import { DataRefusal } from './refusal.js';

export type Pair = readonly [string, string];

const SYNONYMS = [
  ['yes', 'y', 'true', 't', '1'],
  ['no', 'n', 'false', 'f', '0'],
];
/** Parties that share these need not share a way of writing. */
const FILLER = /^(?:unknown|other|others|missing|none|unk|u)$/;
const ROMAN = /^[ivx]+[abc]?$/;

/** Without accents, a final stop, the breaks between words and pandas' `.0`. `A+`, `<5` and `1.5` keep their signs. */
function bare(text: string): string {
  return keyOf(text)
    .normalize('NFD')
    .replace(/(?<=\p{Script=Latin})\p{M}+/gu, '')
    .replace(/(?<=.)[.,;:]$/, '')
    .replace(/^(-?\d+)[.,]0$/, '$1')
    .replace(/(?<=\p{L})[_-](?=\p{L})|(?<!\d) | (?!\d)/gu, '');
}

/**
 * Refuses two values at one party that differ only by a slip, such as `low` and `low.`. They must differ so as they are
 * written, or a job's `recode` could test for one person's value by making it nearly equal to another.
 */
export function refuseNearDuplicates(
  { tally, rename }: Recoded,
  { column, key }: Pick<Subject, 'column' | 'key'>,
): void {
  const seen = new Map<string, string>();
  for (const value of [...tally.keys()].sort((a, b) => tally.get(b)! - tally.get(a)!)) {
    const variant = seen.get(bare(value)) ?? seen.set(bare(value), value).get(bare(value))!;
    if (keyOf(rename(variant)) === keyOf(rename(value))) continue;
    throw new DataRefusal(
      `the column ${quote(column)} has both ${quotedList([variant, value])}. If they mean the same, correct one or, for a table, ${recodeAdvice(column, [[rename(variant), value]])}. If they differ, list all values under dataset.${key}.`,
      `one of its columns has two values that are spelt almost alike. That party can correct one, or the job can list the values under dataset.${key}`,
    );
  }
}

function abbreviates(short: string, long: string): boolean {
  const isWords = /^\p{L}{1,3}$/u.test(short) && /^\p{L}+$/u.test(long) && !ROMAN.test(long);
  return isWords && long.length >= short.length + 2 && long.startsWith(short);
}

/** Whether two distinct values probably mean the same, as `M` and `Male` or `yes` and `true` do. */
export function resembles(first: string, second: string): boolean {
  const [a, b] = [bare(first), bare(second)];
  const areSynonyms =
    Math.max(a.length, b.length) > 1 && SYNONYMS.some((words) => words.includes(a) && words.includes(b));
  return a === b || areSynonyms || abbreviates(a, b) || abbreviates(b, a);
}

/** Parties that name the same values of a column. */
interface Usage {
  readonly parties: string[];
  /** By their keys. */
  readonly values: ReadonlyMap<string, string>;
}

/** Two usages that conflict, or one twice, and the values that seem to be the same. */
interface Conflict {
  readonly usages: readonly [Usage, Usage];
  readonly pairs: readonly Pair[];
}

/** The commonest first. */
function usagesOf(named: ReadonlyMap<string, readonly string[]>, key: (text: string) => string): Usage[] {
  const usages = new Map<string, Usage>();
  for (const [party, own] of named) {
    const values = new Map(own.map((value) => [key(value), value]));
    const identity = JSON.stringify([...values.keys()].sort());
    (usages.get(identity) ?? usages.set(identity, { parties: [], values }).get(identity)!).parties.push(party);
  }
  return [...usages.values()].sort((a, b) => b.parties.length - a.parties.length);
}

function sharedBy(first: Usage, second: Usage): string[] {
  return [...first.values.keys()].filter((key) => second.values.has(key) && !FILLER.test(key));
}

/** Three or more parties with lists of their own, of unequal lengths: wards, say, and not one list in several languages. */
function belongsToSites(usages: readonly Usage[]): boolean {
  const sizes = usages.map(({ values }) => values.size).filter((size) => size > 0);
  const hasCommonList = usages.some((first, i) =>
    usages.slice(first.parties.length > 1 ? i : i + 1).some((second) => sharedBy(first, second).length > 1),
  );
  return sizes.length >= 3 && new Set(sizes).size > 1 && !hasCommonList;
}

function conflictAmong(usages: readonly Usage[]): Conflict | undefined {
  // A party that names two values shows that they are two.
  const companions = new Map<string, Set<string>>();
  for (const { values } of usages) {
    for (const key of values.keys()) companions.set(key, new Set([...(companions.get(key) ?? []), ...values.keys()]));
  }
  const isOfSites = belongsToSites(usages);
  const areTwo = (a: string, b: string): boolean => companions.get(a)!.has(b);
  for (const [i, first] of usages.entries()) {
    for (const second of usages.slice(i + 1)) {
      const [ours, theirs] = [onlyIn(first, second), onlyIn(second, first)];
      const apart = ours.flatMap((a) => theirs.flatMap((b) => (areTwo(a, b) ? [] : [[a, b] as const])));
      const pairs = apart
        .map(([a, b]): Pair => [first.values.get(a)!, second.values.get(b)!])
        .filter((pair) => resembles(...pair));
      // One value of its own is a site's name or a class that others lack, and numbers are written alike everywhere.
      const isOtherList =
        !isOfSites &&
        Math.min(ours.length, theirs.length) > Math.max(1, sharedBy(first, second).length) &&
        Math.max(ours.length, theirs.length) <= 2 * Math.min(ours.length, theirs.length) &&
        apart.length === ours.length * theirs.length &&
        ![...ours, ...theirs].every(isPlainNumber);
      if (pairs.length > 0 || isOtherList) return { usages: [first, second], pairs };
    }
  }
  for (const usage of usages) {
    // A file that was put together from two sources.
    const values = [...usage.values.values()];
    const initials = values.filter((value) => value.length === 1);
    const pairs = initials.flatMap((short) =>
      values
        .filter((long) => abbreviates(keyOf(short), keyOf(long)))
        .slice(0, 1)
        .map((long): Pair => [short, long]),
    );
    if (pairs.length >= 2 && pairs.length === initials.length) return { usages: [usage, usage], pairs };
  }
  return undefined;
}

function onlyIn(usage: Usage, other: Usage): string[] {
  return [...usage.values.keys()].filter((key) => !other.values.has(key));
}

/** A value as YAML and JSON read it back. */
function literal(text: string): string {
  return /^\p{L}[\p{L}\d_]*$/u.test(text) && !/^(?:true|false|null)$/i.test(text) ? text : JSON.stringify(text);
}

/** How to have the second of each pair read as the first. */
export function recodeAdvice(column: string, pairs: readonly Pair[]): string {
  const known = pairs.map(([to, from]) => `${literal(from)}: ${literal(to)}`).join(', ');
  const flag = `recode.${column}=${pairs.length > 0 ? spellPairs(pairs) : 'OLD:NEW'}`;
  const word = /^[\w.,:=]+$/.test(flag) ? flag : `'${flag.replaceAll("'", String.raw`'\''`)}'`;
  return `put recode: { ${literal(column)}: { ${known || 'OLD: NEW'} } } under dataset in the job, or give --data-format ${word}`;
}

function spellPairs(pairs: readonly Pair[]): string {
  const turned = pairs.map(([to, from]) => [from, to] as const);
  if (turned.flat().some((value) => /[,:{]/.test(value))) return JSON.stringify(Object.fromEntries(turned));
  return turned.map((pair) => pair.join(':')).join(',');
}

interface Subject {
  readonly column: string;
  readonly key: 'categories' | 'classes';
  readonly recodes: boolean;
}

function explain({ usages, pairs }: Conflict, all: readonly Usage[], { column, key, recodes }: Subject): string {
  const shown = [...new Set(usages)].map(
    ({ parties, values }) => `${quotedList([...values.values()])} at ${listOf(parties, 4)}`,
  );
  const union = [...new Map(all.flatMap(({ values }) => [...values])).values()].map(literal).join(', ');
  const list = key === 'classes' ? `[${union}]` : `{ ${literal(column)}: [${union}] }`;
  const mend = recodes ? recodeAdvice(column, pairs) : 'write them alike';
  return `The ${key === 'classes' ? 'label' : 'column'} ${quote(column)} has ${shown.join(', but ')}. If some of those mean the same, ${mend}. If they all differ, put ${key}: ${list} under dataset, with any rare values added.`;
}

/** Longer lists are codes or names, among which some always look alike, and comparing takes the square of the length. */
const LONGEST_LIST = 100;
/** Enough to see what is wrong. */
const MOST_SHOWN = 5;

/** Throws if the values that parties name seem to be different spellings. A list in the job settles a column. */
export function checkSpellings(
  described: readonly { readonly party: string; readonly description: DataDescription }[],
  declared: Pick<Declarations, 'categories' | 'classes'>,
  { recodes }: Pick<Subject, 'recodes'>,
): void {
  const parties = described.map(({ party, description: own }) => ({ party, own, columns: byName(own.columns) }));
  const faultsOf = (
    column: string,
    key: Subject['key'],
    valuesOf: (party: (typeof parties)[number]) => readonly string[],
  ): string[] => {
    const usages = usagesOf(
      new Map(parties.map((each) => [each.party, valuesOf(each)])),
      key === 'classes' ? classKeyOf : keyOf,
    );
    const conflict = conflictAmong(usages.filter(({ values }) => values.size <= LONGEST_LIST));
    return conflict ? [explain(conflict, usages, { column, key, recodes })] : [];
  };
  const { label, columns } = parties[0]!.own;
  const listed = byColumn(declared.categories);
  const faults = [
    ...(declared.classes ? [] : faultsOf(label, 'classes', ({ own }) => own.classes)),
    ...columns.flatMap(({ name }) => {
      const key = keyOf(name);
      return listed.has(key) ? [] : faultsOf(name, 'categories', (party) => party.columns.get(key)?.categories ?? []);
    }),
  ];
  if (faults.length === 0) return;
  const more = faults.length > MOST_SHOWN ? [`${faults.length - MOST_SHOWN} more columns differ too.`] : [];
  const lines = [
    'The parties seem to write the same values differently, so nothing was trained.',
    ...faults.slice(0, MOST_SHOWN),
    ...more,
  ];
  throw new EntenteError('data', lines.join('\n'));
}
