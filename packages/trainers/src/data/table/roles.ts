import { nearest, quote } from '#core';
import { dataError } from '../bytes.js';
import type { OpenRequest } from '../dataset.js';
import { byColumn } from '../declarations.js';
import { byName, keyOf, notAmong, quotedList } from '../names.js';
import type { Sheet } from './body.js';
import type { ColumnPlan } from './column-reader.js';
import { placeOf } from './grid.js';
import { formatAdvice, type TableSettings } from './settings.js';

export type TableRequest = OpenRequest<TableSettings>;

// FATE's defaults.
const LABELS = ['y', 'label', 'target'];
const IDS = ['id', 'sid'];
/** What pandas and R leave above a column of row numbers. */
const INDEX_NAME = /^(?:|unnamed: 0(?:\.\d+)?|__index_level_\d+__)$/;

/** What each column of a file is for. Numbers are positions in the file. */
export interface Roles {
  /** In file order. */
  readonly features: readonly ColumnPlan[];
  readonly label: ColumnPlan | undefined;
  readonly weight: ColumnPlan | undefined;
  readonly id: number | undefined;
  /** By the names in `OpenRequest.keep`. Only the label can be absent. */
  readonly kept: ReadonlyMap<string, number | undefined>;
  readonly nameless: readonly number[];
  readonly unused: readonly number[];
}

function wantedFeatures({ schema, settings }: TableRequest): readonly string[] | undefined {
  return schema?.columns.map(({ name }) => name) ?? settings.features;
}

function labelNames(request: TableRequest): string[] {
  const { settings, schema } = request;
  if (settings.label !== undefined) return [settings.label];
  return notAmong([...(schema ? [schema.label] : []), ...LABELS], wantedFeatures(request) ?? []);
}

/** The keys of the names that the header probably holds. */
export function expectedNames(request: TableRequest): Set<string> {
  const { id, weight, categorical, ignore } = request.settings;
  const names = [labelNames(request), wantedFeatures(request) ?? [], id ?? IDS, weight ?? [], categorical, ignore];
  return new Set(names.flat().map(keyOf));
}

export function isIndex(name: string, cell: number): boolean {
  return INDEX_NAME.test(keyOf(name)) && (name !== '' || cell === 0);
}

/** Looks up a file's columns by name. */
export class Names {
  readonly #cells = new Map<string, number[]>();

  constructor(readonly sheet: Sheet) {
    sheet.header.names.forEach((name, cell) => {
      const twins = this.#cells.get(keyOf(name));
      if (twins) twins.push(cell);
      else if (name !== '') this.#cells.set(keyOf(name), [cell]);
    });
  }

  has(name: string): boolean {
    return this.#cells.has(keyOf(name));
  }

  /** The first of `names` that the file has. */
  find(...names: string[]): number | undefined {
    const name = names.find((candidate) => this.has(candidate));
    if (name === undefined) return undefined;
    const [cell, twin] = this.#cells.get(keyOf(name))!;
    if (twin === undefined) return cell;
    throw dataError(
      `columns ${cell! + 1} and ${twin + 1} of ${this.#where()} are both named ${quote(name)}. Rename one, or list the name under dataset.ignore.`,
    );
  }

  /** `purpose` goes on from "there is no column X". */
  lacking(names: readonly string[], purpose: string): Error {
    const { grid, header } = this.sheet;
    const present = header.names.filter((name) => name !== '');
    const guess =
      names.length === 1 && present.length > 1 ? ` The nearest is ${quote(nearest(names[0]!, present)!)}.` : '';
    const misread = grid.names ? '' : ` If those are not its column names, set ${formatAdvice('header', 'LINE')}`;
    const separator = grid.delimited ? ` or ${formatAdvice('separator', 'NAME')}` : '';
    return dataError(
      `there is no column ${quotedList(names)}${purpose} The names in ${this.#where()} are ${quotedList(present)}.${guess}${misread && `${misread}${separator}.`}`,
    );
  }

  #where(): string {
    const { grid, header } = this.sheet;
    return grid.names ? 'the file' : `the header on ${placeOf(grid, header.line)}`;
  }
}

export function assignRoles(sheet: Sheet, request: TableRequest): Roles {
  const { settings, purpose } = request;
  const names = new Names(sheet);
  const header = sheet.header.names;
  const wanted = wantedFeatures(request);
  checkNamed(names, request);

  const label = names.find(...labelNames(request));
  const weight = purpose === 'predict' || settings.weight === undefined ? undefined : names.find(settings.weight);
  const defaultIds = notAmong(IDS, [...(wanted ?? []), ...labelNames(request), settings.weight ?? '']);
  const named = names.find(...(settings.id === undefined ? defaultIds : [settings.id]));
  const index = header.findIndex(isIndex);
  const id = named ?? (index < 0 ? undefined : index);

  const ignored = new Set(settings.ignore.map(keyOf));
  const others = [...header.keys()].filter((cell) => ![label, weight, id].includes(cell));
  const chosen =
    wanted ??
    others.flatMap((cell) =>
      header[cell] && !isIndex(header[cell], cell) && !ignored.has(keyOf(header[cell])) ? [header[cell]] : [],
    );
  const features = new Set(chosen.map((name) => names.find(name)!));
  if (features.size === 0) throw dataError('no column is left to learn from. Check the file and dataset.ignore.');

  const codes = new Set(settings.categorical.map(keyOf));
  const labelIsText = request.labels === 'classes';
  const classes = request.schema?.classes ?? settings.classes;
  const planOf = featurePlanner(request);
  return {
    features: [...features].sort((a, b) => a - b).map((cell) => planOf(header[cell]!, cell)),
    label:
      label === undefined
        ? undefined
        : {
            name: header[label]!,
            cell: label,
            ...(labelIsText ? { type: 'text', known: classes } : { type: 'number' }),
          },
    weight: weight === undefined ? undefined : { name: header[weight]!, cell: weight, type: 'number' },
    id,
    kept: new Map(request.keep?.map((name) => [name, findKept(name, { names, request, label })])),
    nameless: wanted ? [] : others.filter((cell) => header[cell] === '' && cell > 0),
    unused: others.filter((cell) => !features.has(cell) && !codes.has(keyOf(header[cell]!))),
  };
}

/** Checks that the columns which the job or the model names are there. */
function checkNamed(names: Names, request: TableRequest): void {
  const { settings, schema, purpose, log, path } = request;
  const absent = (list: readonly string[] | string = []) => [list].flat().filter((name) => !names.has(name));
  if (purpose !== 'predict' && !labelNames(request).some((name) => names.has(name))) {
    const label = settings.label ?? schema?.label;
    throw label === undefined
      ? names.lacking(['y'], ', "label" or "target". Name the column to predict under dataset.label.')
      : names.lacking([label], ' for the label. Rename the column, or correct dataset.label.');
  }
  const features = absent(wantedFeatures(request));
  if (features.length > 0) {
    throw names.lacking(
      features,
      `, which ${schema ? 'the model needs' : 'dataset.features lists'}. Add or rename it.`,
    );
  }
  if (purpose !== 'train') return;
  const categorical = wantedFeatures(request) ? [] : notAmong(settings.categorical, settings.ignore);
  for (const [key, list] of Object.entries({ id: settings.id, weight: settings.weight, categorical })) {
    if (absent(list).length > 0) throw names.lacking(absent(list), `, which dataset.${key} names. Correct either.`);
  }
  if (absent(settings.ignore).length > 0 && !wantedFeatures(request)) {
    log.warn(`${path} has no column ${quotedList(absent(settings.ignore))} to ignore. Check the spelling.`);
  }
}

function featurePlanner({ settings, schema }: TableRequest): (name: string, cell: number) => ColumnPlan {
  const agreed = byName(schema?.columns ?? []);
  const declared = byColumn(settings.categories);
  const codes = new Set(settings.categorical.map(keyOf));
  return (name, cell) => {
    const key = keyOf(name);
    const column = agreed.get(key);
    if (column?.kind === 'number') return { name, cell, type: 'number' };
    const known = column?.categories ?? declared.get(key);
    return { name, cell, known, type: known || codes.has(key) ? 'text' : 'auto' };
  };
}

function findKept(
  name: string,
  { names, request, label }: { names: Names; request: TableRequest; label: number | undefined },
): number | undefined {
  const cell = names.find(name);
  if (cell !== undefined) return cell;
  if (keyOf(name) === keyOf(request.schema?.label ?? '') || keyOf(name) === keyOf(request.settings.label ?? ''))
    return label;
  throw names.lacking([name], ' to keep. Check its spelling.');
}
