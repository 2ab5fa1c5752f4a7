import { EntenteError, listOf, nearest, quote, type DataSchema, type Job, type Logger, type Registry } from '#core';
import { SILENT, SMALLEST_CELL, type Column, type Task } from '#core';
import { schemaAlone } from '../../data/agreement.js';
import type { Dataset, DataSource, OpenRequest } from '../../data/dataset.js';
import { guarded } from '../../data/guard.js';
import { FILE_COLUMNS } from '../../data/image/settings.js';
import { byName, keyOf } from '../../data/names.js';
import { openUnguarded } from '../../data/open.js';
import { numberColumns } from '../../data/statistics.js';
import { profileTable, type ColumnProfile } from '../../data/table/profile.js';
import { parseFormat } from '../../data/table/settings.js';
import { countsRows, holdsCodes, reasonToIgnore, shareOf } from './columns.js';

export interface StudyOptions {
  readonly label: string;
  /** Told from the label column if absent. */
  readonly task?: Task | undefined;
  /** All the federation's classes, where this table may lack some. */
  readonly classes?: readonly string[] | undefined;
  readonly format?: Readonly<Record<string, string>> | undefined;
  readonly registry: Registry;
  readonly log: Logger;
}

/** What a first job needs to know about a table. */
export interface Study {
  readonly rows: number;
  readonly schema: DataSchema;
  readonly id: string | undefined;
  /** Column names, each with the reason. */
  readonly ignored: ReadonlyMap<string, string>;
  readonly categorical: readonly string[];
  /** Whether the user named the classes. */
  readonly declaredClasses: boolean;
  /** The columns that parties with a share of this table could not agree on. */
  readonly declared: readonly Column[];
  /** Further spellings of an empty cell. A job that lacked them would read -999 as a number. */
  readonly missing: readonly string[];
  /** For a regression. */
  readonly spread: { readonly mean: number; readonly deviation: number } | undefined;
}

/** A label of whole numbers with up to this many values is taken for classes. */
const MOST_NUMBERED_CLASSES = 10;
const MOST_CLASSES = 10_000;

export async function studyTable(path: string, options: StudyOptions): Promise<Study> {
  const { classes, format, registry, log } = options;
  const { rows, columns } = await profileTable(path, { format, expected: [options.label], log });
  const label = findLabel(path, columns, options);
  const others = columns.filter((column) => column !== label);
  const files = others.find(({ name }) => FILE_COLUMNS.includes(keyOf(name)));
  if (files)
    log.info(`If ${quote(files.name)} names pictures to learn from, give their folder with --data-format folder=PATH.`);
  const ignored = new Map(
    others.flatMap((column) => {
      const reason = reasonToIgnore(column, rows);
      return reason === undefined ? [] : [[column.name, reason] as const];
    }),
  );
  for (const { name, distinct, missing } of others) {
    if (distinct === 1 && missing === 0 && !ignored.has(name)) {
      log.info(`${quote(name)} is the same in every row. If it only names this party, list it under dataset.ignore.`);
    }
  }
  const categorical = others
    .filter((column) => !ignored.has(column.name) && holdsCodes(column))
    .map(({ name }) => name);

  const dataset: Job['dataset'] = {
    name: 'table',
    label: label.name,
    ignore: [...ignored.keys()],
    categorical,
    classes,
  };
  const labels = holdsClasses(label, options) ? 'classes' : 'values';
  const source = await openOwnSample(dataset, { path, format, labels, registry, log });
  const schema = await schemaAlone(source, { dataset, task: options.task ?? 'auto', labels, registry });
  const profiles = byName(others);
  const counters = numberColumns(schema).filter((column) => countsRows(profiles.get(keyOf(column.name))!, column));
  if (counters.length < schema.columns.length) {
    for (const { name } of counters) ignored.set(name, 'it looks like an identifier, as it only numbers the rows');
  }
  return {
    rows,
    schema,
    id: (others.find(({ name }) => /^s?id$/.test(keyOf(name))) ?? others.find((column) => isId(column, ignored)))?.name,
    ignored,
    categorical,
    declaredClasses: classes !== undefined,
    declared: toDeclare(schema, source, profiles),
    missing: parseFormat(format).missing ?? [],
    spread: labels === 'values' ? await spreadOf(await source.encode(schema)) : undefined,
  };
}

/** The job will list the classes, so they may be many. An identifier is no label all the same. */
export async function openOwnSample(
  dataset: Job['dataset'],
  { registry, ...request }: Pick<OpenRequest<unknown>, 'path' | 'format' | 'labels' | 'log'> & { registry: Registry },
): Promise<DataSource> {
  const source = await openUnguarded(dataset, registry, { ...request, purpose: 'train' });
  await guarded(source, { ...request, settings: {}, limits: { maxCategories: MOST_CLASSES }, log: SILENT });
  return source;
}

/** The job shows them to everybody, so it lists only what a party with this table would tell. */
function toDeclare(schema: DataSchema, source: DataSource, profiles: ReadonlyMap<string, ColumnProfile>): Column[] {
  const declaresScaling = source.rows >= SMALLEST_CELL && shareOf(source.rows) < SMALLEST_CELL;
  const counts = source.census!().columns;
  return schema.columns.flatMap((column, i): Column[] => {
    if (column.kind === 'number') return declaresScaling ? [column] : [];
    if (shareOf(profiles.get(keyOf(column.name))!.commonest) >= SMALLEST_CELL) return [];
    const categories = column.categories.filter((value) => counts[i]!.categories!.get(value)! >= SMALLEST_CELL);
    return [{ ...column, categories }];
  });
}

function isId({ name, allDistinct, missing }: ColumnProfile, ignored: Study['ignored']): boolean {
  return allDistinct && missing === 0 && /^it looks like an identifier,/.test(ignored.get(name) ?? '');
}

/** Whether the label of a table whose other columns do not matter holds classes or numbers. */
export async function labelUseOf(path: string, options: StudyOptions): Promise<'classes' | 'values'> {
  const { columns } = await profileTable(path, { ...options, expected: [options.label] });
  return holdsClasses(findLabel(path, columns, options), options) ? 'classes' : 'values';
}

function findLabel(path: string, columns: readonly ColumnProfile[], { label, classes }: StudyOptions): ColumnProfile {
  const column = byName(columns).get(keyOf(label));
  const names = columns.map(({ name }) => name);
  if (!column) {
    const message = `${path} has no column ${quote(label)}. The nearest is ${quote(nearest(label, names) ?? '')}. Give --label one of ${listOf(names.map(quote))}.`;
    throw new EntenteError('data', message);
  }
  if (column.distinct === 1 && !classes) {
    const message = `${path}: every row has the same ${quote(column.name)}. If other parties have other classes, name them all with --class.`;
    throw new EntenteError('data', message);
  }
  return column;
}

function holdsClasses({ kind, distinct, wholeNumbers }: ColumnProfile, { task, classes }: StudyOptions): boolean {
  if (task ?? classes) return task !== 'regression';
  return kind === 'category' || distinct === 2 || (wholeNumbers && distinct <= MOST_NUMBERED_CLASSES);
}

/** The labels' mean and standard deviation, by Welford's method. */
async function spreadOf(data: Dataset): Promise<Study['spread']> {
  let [count, mean, squares] = [0, 0, 0];
  while (count < data.rows) {
    const { y } = await data.read(new Uint32Array(Math.min(1024, data.rows - count)).map((_, i) => count + i));
    for (const label of y!.data) {
      const offset = label - mean;
      mean += offset / ++count;
      squares += offset * (label - mean);
    }
  }
  return { mean, deviation: Math.sqrt(squares / count) || 1 };
}
