import { lookalike, quote } from '#core';
import type { Tally } from './census.js';
import { classKeyOf, isPlainNumber, notAmong, quotedList, sortedUnion } from './names.js';
import { DataRefusal } from './refusal.js';
import { recodeAdvice, resembles } from './spellings.js';

/** Goes with any advice to list the classes, since the second of two is then taken for the positive one. */
export const NAME_THE_POSITIVE = 'Of two classes, name the one to be found under dataset.positive.';

/** The refusal of a label that the job or the model does not list. `place` goes in front, as in "line 3: ". Only a table has a `column`. */
export function unknownClass(label: string, classes: readonly string[], place = '', column?: string): DataRefusal {
  const meant =
    classes.find((name) => resembles(name, label)) ?? (isPlainNumber(label) ? undefined : lookalike(label, classes));
  const guess = meant === undefined ? '' : ` The nearest is ${quote(meant)}.`;
  const recode =
    column === undefined
      ? ''
      : ` If it is another spelling, ${recodeAdvice(column, meant === undefined ? [] : [[meant, label]])}.`;
  return new DataRefusal(
    `${place}the label ${quote(label)} is not one of the classes, which are ${quotedList(classes)}.${guess}${recode} ${recode ? 'Otherwise correct' : 'Correct'} it or remove its rows, or train a model whose dataset.classes lists it.`,
    "some of its rows have a label that is not among the classes. List every class under dataset.classes in the job, since a party does not name a rare one. Of two, name the one to be found under dataset.positive. A table's dataset.recode can map another spelling",
  );
}

/** Throws if the data has a label that the job or the model does not list. */
export function checkClasses(tally: Tally | undefined, classes: readonly string[]): void {
  const [unknown] = notAmong([...(tally?.keys() ?? [])], classes, classKeyOf);
  if (unknown !== undefined) throw unknownClass(unknown, classes);
}

/** How many rows have each class, in the classes' order. Each class must be spelt one way. */
export function tallyOf(labels: Iterable<string>): Tally {
  const rows = new Map<string, number>();
  for (const label of labels) rows.set(label, (rows.get(label) ?? 0) + 1);
  return new Map(sortedUnion(rows.keys(), classKeyOf).map((name) => [name, rows.get(name)!]));
}
