import { counted, quote, type Logger } from '#core';
import { dataError } from './bytes.js';
import type { CategoryLimits } from './dataset.js';
import { DEFAULT_MAX_CATEGORIES, MAX_DISTINCT } from './limits.js';
import { classKeyOf, keyOf, notAmong, quotedList, sortedUnion } from './names.js';

/** How many rows hold each category or class. */
export type Tally = ReadonlyMap<string, number>;

interface Disclosure {
  readonly column: string;
  /** The values that the job or the model lists already. No others are reported then. */
  readonly known: readonly string[] | undefined;
  readonly limits: CategoryLimits | undefined;
  readonly log: Logger;
}

/** Even a short column is an identifier if it has more values than this and hardly any repeats. */
const FEW_VALUES = 10;
const NEARLY_ALL = 0.9;

function checkCount(tally: Tally, { column, limits }: Disclosure, remedy: string): void {
  const rows = [...tally.values()].reduce((sum, count) => sum + count, 0);
  const most = Math.min(limits?.maxCategories ?? DEFAULT_MAX_CATEGORIES, MAX_DISTINCT - 1);
  const unique = limits?.maxCategories === undefined && tally.size > FEW_VALUES && tally.size >= NEARLY_ALL * rows;
  if (tally.size <= most && !unique) return;
  const found =
    tally.size > most
      ? `more than ${counted(most, 'distinct value')}`
      : `${tally.size} distinct values in ${counted(rows, 'row')}`;
  throw dataError(
    `the column ${quote(column)} has ${found}, like free text or an identifier, so they were not reported to the server. ${remedy} If the values may leave this party, allow them with --max-categories.`,
  );
}

function rareIn(tally: Tally, { limits }: Disclosure): string[] {
  return [...tally].flatMap(([value, rows]) => (rows < (limits?.minCategoryRows ?? 1) ? [value] : []));
}

/** A stray full stop makes a value of its own, which nobody else can see. */
function warnOfLookalikes(tally: Tally, { column, log }: Disclosure): void {
  const seen = new Map<string, string>();
  for (const value of tally.keys()) {
    const bare = keyOf(value).replace(/ |[.,;:]$/g, '');
    const twin = seen.get(bare);
    if (twin !== undefined) {
      log.warn(
        `The column ${quote(column)} has both ${quotedList([twin, value])}. If they mean the same, correct one.`,
      );
    }
    seen.set(bare, value);
  }
}

/** The categories that the server may learn of. They are sorted, so that their order says nothing of the rows. */
export function reportedCategories(tally: Tally, disclosure: Disclosure): string[] {
  const { column, known, log } = disclosure;
  const values = [...tally.keys()];
  const rare = rareIn(tally, disclosure);
  if (known) return sortedUnion(notAmong(values, [...rare, ...notAmong(values, known)]), keyOf);
  checkCount(tally, disclosure, 'List the column under dataset.ignore in the job, or delete it from the file.');
  warnOfLookalikes(tally, disclosure);
  if (rare.length > 0) {
    log.info(
      `Holding back ${counted(rare.length, 'rare category', 'rare categories')} of the column ${quote(column)}.`,
    );
  }
  return sortedUnion(notAmong(values, rare), keyOf);
}

/** The classes that the server may learn of. A class cannot be held back unless it is known, as its rows need it. */
export function reportedClasses(tally: Tally, disclosure: Disclosure): string[] {
  const rare = rareIn(tally, disclosure);
  if (!disclosure.known) {
    const remedy = 'Check dataset.label. To predict a number, use a loss such as MSELoss; else list dataset.classes.';
    checkCount(tally, disclosure, remedy);
    warnOfLookalikes(tally, disclosure);
    if (rare.length > 0) {
      throw dataError(
        `too few rows have the label ${quotedList(rare)} for --min-category-rows to let it be reported. List the classes under dataset.classes in the job, or remove those rows.`,
      );
    }
  }
  return sortedUnion(notAmong([...tally.keys()], rare, classKeyOf), classKeyOf);
}

/** What to say of a label that the job or the model does not list. */
export function unknownClass(label: string, classes: readonly string[]): string {
  return `the label ${quote(label)} is not one of the classes, which are ${quotedList(classes)}. Correct it or remove its rows, or train a model whose dataset.classes lists it.`;
}

/** Throws if the data has a label that the job or the model does not list. */
export function checkClasses(tally: Tally | undefined, classes: readonly string[]): void {
  const [unknown] = notAmong([...(tally?.keys() ?? [])], classes, classKeyOf);
  if (unknown !== undefined) throw dataError(unknownClass(unknown, classes));
}

/** How many rows have each class, in the classes' order. Each class must be spelt one way. */
export function tallyOf(labels: Iterable<string>): Tally {
  const rows = new Map<string, number>();
  for (const label of labels) rows.set(label, (rows.get(label) ?? 0) + 1);
  return new Map(sortedUnion(rows.keys(), classKeyOf).map((name) => [name, rows.get(name)!]));
}
