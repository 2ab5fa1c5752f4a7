// A party compares its own columns with the schema. Only which columns differ, and in what way, may leave it.
import {
  counted,
  listOf,
  quote,
  type CategoryColumn,
  type Column,
  type DataSchema,
  type Job,
  type Logger,
} from '#core';
import type { Census } from './census.js';
import type { CategoryLimits, DataSource } from './dataset.js';
import { acceptDifferencesSetting, byColumn, declarationsSchema } from './declarations.js';
import { rulesOf, spreadOf, type Rules } from './disclosure.js';
import { unguarded } from './guard.js';
import { labelColumn } from './inputs.js';
import { isLeftOut } from './mismatch.js';
import { keyOf, notAmong, quotedList } from './names.js';
import { DataRefusal } from './refusal.js';
import { recodeAdvice, resembles, type Pair } from './spellings.js';
import { numberColumns } from './statistics.js';
import { compareUnits, isConstant, sampleWithout, type Sample, type UnitVerdict } from './units.js';

/** Other data sets have no key with which to accept a difference, so a party only warns of one. */
const STOPPING = ['table', 'array'];

/** `dataset`, for a run in which no column can differ from another party's. */
export function acceptingDifferences(dataset: Job['dataset']): Job['dataset'] {
  return STOPPING.includes(dataset.name) ? { ...dataset, accept_differences: true } : dataset;
}

export interface Difference {
  readonly column: string;
  /** `unlisted`: the schema's categories miss many of the party's cells. */
  readonly kind: UnitVerdict | 'unlisted';
}

/** A difference with figures and values, which stay at the party. */
export interface OwnDifference extends Difference {
  readonly detail: string;
}

interface Comparison {
  readonly dataset: Job['dataset'];
  readonly schema: DataSchema;
  /** All of the party's data. */
  readonly whole: DataSource;
  /** The rows of it that are trained on. */
  readonly source: DataSource;
  /** How many cells each mean is of, if this party's own are among them. */
  readonly counts?: readonly number[] | undefined;
  /** Whether the schema was fixed without this party. */
  readonly inherited: boolean;
  readonly limits: CategoryLimits | undefined;
  readonly log: Logger;
}

/** A scaling of 0 and 1 is none, and the parts of a date are alike everywhere. */
function isComparable(column: Column): boolean {
  if (column.fromDate) return false;
  return column.kind === 'number' ? column.mean !== 0 || column.deviation !== 1 : !isLeftOut(column);
}

export function canDiffer(schema: DataSchema): boolean {
  return [...schema.columns, ...labelColumn(schema)].some(isComparable);
}

/** The differences that may be told. One that the job does not accept, but rests on too few people, is only logged. */
export async function findDifferences(comparison: Comparison): Promise<OwnDifference[]> {
  const { dataset, log } = comparison;
  const stops = STOPPING.includes(dataset.name);
  const accepted = (stops && acceptDifferencesSetting.parse(dataset.accept_differences)) || [];
  if (accepted === true) return [];
  const keys = new Set(accepted.map(keyOf));
  const found = [...(await unitDifferences(comparison)), ...listDifferences(comparison)];
  return found.flatMap(({ isSmall, ...difference }) => {
    if (keys.has(keyOf(difference.column))) return [];
    if (stops && !isSmall) return [difference];
    if (isSure(difference)) log.warn(difference.detail);
    return [];
  });
}

/** Whether it stops the run whatever the other parties find. */
export function isSure({ kind }: Difference): boolean {
  return kind === 'apart' || kind === 'unlisted';
}

type Found = OwnDifference & { readonly isSmall: boolean };

const rounded = (value: number): number => Number(value.toPrecision(3));
const figures = ({ mean, deviation }: Sample): string =>
  `a mean of ${rounded(mean)} and a deviation of ${rounded(deviation)}`;

async function unitDifferences({ dataset, schema: given, source, counts, log }: Comparison): Promise<Found[]> {
  const schema = { ...given, columns: [...numberColumns(given), ...labelColumn(given)] };
  const isMeasured = schema.columns.map(isComparable);
  if (!isMeasured.includes(true)) return [];
  const samples = await samplesOf(unguarded(source), schema);
  const told = await source.moments(schema, 1);
  return schema.columns.flatMap(({ name, mean, deviation }, i): Found[] => {
    const [own, isSmall] = [samples[i]!, told[2 * i] === 0];
    if (!isMeasured[i] || own.count < 2) return [];
    const all = { count: counts?.[i] ?? Infinity, mean, deviation };
    const others = all.count === Infinity || isSmall ? all : sampleWithout(all, own);
    if (isConstant(own) && !isSmall && Math.abs(own.mean - others.mean) > others.deviation && others.count > 0) {
      const advice = dataset.name === 'table' ? ' If that stands for "not measured", empty those cells.' : '';
      log.info(`The column ${quote(name)} is ${rounded(own.mean)} in every row here, unlike elsewhere.${advice}`);
    }
    const kind = compareUnits(own, others);
    if (!kind) return [];
    const whose = all.count === Infinity ? "in the model's scaling" : 'at the other parties';
    const detail = `The column ${quote(name)} has ${figures(own)} here, but ${figures(others)} ${whose}. Check that all parties use the same unit.`;
    return [{ column: name, kind, detail, isSmall }];
  });
}

/** Centred on the party's own means, since the schema's may be so far off that its spread is lost in the rounding. */
async function samplesOf(source: DataSource, schema: DataSchema): Promise<Sample[]> {
  const about = (meanOf: (i: number) => number): DataSchema => ({
    ...schema,
    columns: schema.columns.map((column, i) => ({ ...column, mean: meanOf(i) })),
  });
  const sums = await source.moments(
    about(() => 0),
    1,
  );
  const meanOf = (i: number): number => sums[2 * i + 1]! / sums[2 * i]! || 0;
  const squares = await source.moments(about(meanOf), 2);
  return schema.columns.map((_, i) => ({
    count: sums[2 * i]!,
    mean: meanOf(i),
    deviation: Math.sqrt(squares[2 * i + 1]! / sums[2 * i]!),
  }));
}

function listDifferences({ dataset, schema, whole, inherited, limits }: Comparison): Found[] {
  const lists = schema.columns.filter(
    (column): column is CategoryColumn => column.kind === 'category' && isComparable(column),
  );
  const census = lists.length > 0 ? whole.census?.() : undefined;
  if (!census) return [];
  const counts = new Map(whole.description.columns.map(({ name }, i) => [keyOf(name), census.columns[i]!]));
  const declared = byColumn(declarationsSchema.shape.categories.safeParse(dataset.categories).data);
  return lists.flatMap((column) => {
    const key = keyOf(column.name);
    const own = counts.get(key);
    return (own && unlisted(column, own, { rules: rulesOf(limits), isGiven: inherited || declared.has(key) })) ?? [];
  });
}

/** A list that the parties have just agreed on lacks only what small cells hide, or a column of many values. */
function unlisted(
  { name, categories }: CategoryColumn,
  { categories: tally = new Map(), recoded }: Census['columns'][number],
  { rules, isGiven }: { rules: Rules; isGiven: boolean },
): Found | undefined {
  const values = [...tally.keys()];
  const missed = notAmong(values, categories);
  const peopleOf = (some: readonly string[]): number => some.reduce((sum, value) => sum + tally.get(value)!, 0);
  const distinct = (recoded?.tally ?? tally).size;
  const isMany = distinct > rules.mostValues;
  // Among many values, some are bound to look like others.
  const unused = isMany ? [] : notAmong(categories, values);
  const pairs = missed.flatMap((value) =>
    unused
      .filter((listed) => resembles(listed, value))
      .slice(0, 1)
      .map((listed): Pair => [listed, value]),
  );
  const [lost, all] = [peopleOf(missed), spreadOf(tally).rows];
  // One value alone is probably the party's name.
  const missesMost = lost > all / 2 && (isMany || (isGiven && distinct > 1));
  const misspelt = peopleOf(pairs.map(([, value]) => value));
  if (!missesMost && misspelt < rules.cell && misspelt <= all / 2) return undefined;
  return {
    column: name,
    kind: 'unlisted',
    isSmall: (missesMost ? lost : misspelt) < rules.cell,
    detail: `The column ${quote(name)} has ${quotedList(missed)} here, but the model's categories are ${quotedList(categories)}, so ${Math.round((100 * lost) / all)} % of its values would count as empty. If they mean the same, ${recodeAdvice(name, pairs)}.`,
  };
}

/** What to do about differences in these columns, in words that anyone may hear. An empty name is one that is not told. */
export function differenceAdvice(differences: readonly Difference[]): string {
  const has = (isList: boolean): boolean => differences.some(({ kind }) => (kind === 'unlisted') === isList);
  const names = [...new Set(differences.map(({ column }) => (column ? JSON.stringify(column) : 'COLUMN')))];
  const accepted = names.length > 10 ? `true, for all ${counted(names.length, 'column')},` : `[${names.join(', ')}]`;
  return [
    has(false) &&
      `Write the numbers in one unit: in the file, or at a table's party with a flag such as --data-format 'convert.${differences.find(({ kind }) => kind !== 'unlisted')!.column || 'COLUMN'}=x*18'. A number that stands for an empty cell goes under dataset.missing.`,
    has(true) &&
      'Map one spelling to the other with dataset.recode, list all values under dataset.categories, or list the column under dataset.ignore.',
    `If the difference is real, put accept_differences: ${accepted} under dataset in the job.`,
  ]
    .filter(Boolean)
    .join(' ');
}

/** Ends "the column X ...". */
export function differenceOf(kind: Difference['kind']): string {
  return kind === 'unlisted' ? 'has many values that are not among its categories' : 'seems to be in another unit';
}

/** For a party that meets a finished schema alone. `tell` gives what the server may hear of the differences. */
export function refuseDifferences(
  found: readonly OwnDifference[],
  tell: (all: readonly Difference[]) => readonly Difference[] = (all) => all,
): void {
  const sure = found.filter(isSure);
  if (sure.length === 0) return;
  const told = tell(sure);
  const faults = told.map(
    ({ column, kind }) => `${column ? `its column ${quote(column)}` : 'one of its columns'} ${differenceOf(kind)}`,
  );
  throw new DataRefusal(
    `${sure
      .slice(0, 5)
      .map(({ detail }) => detail)
      .join('\n')}\n${differenceAdvice(sure)}`,
    `${listOf(faults, 5)}. ${differenceAdvice(told).slice(0, -1)}`,
  );
}
