// A party's own `--data-format recode.COLUMN=...` and `convert.COLUMN=...`. They act as if its file had been edited.
import { z } from 'zod';
import { EntenteError, parseSettings, quote } from '#core';
import { dataError } from '../bytes.js';
import { MAX_MAGNITUDE } from '../limits.js';
import { keyOf, tidy } from '../names.js';
import type { Body, Sheet } from './body.js';
import { ColumnNames } from './column-names.js';
import type { Grid, Row } from './grid.js';
import { spellingsSetting } from './recode.js';
import type { Roles } from './roles.js';

type Flags = Readonly<Record<string, string>>;

/** By the columns' names, as they were typed. */
export interface Edits {
  readonly recode: ReadonlyMap<string, ReadonlyMap<string, string>>;
  readonly convert: ReadonlyMap<string, (value: number) => number>;
}

const EDIT_KEY = /^(recode|convert)(?:\.(.*))?$/s;
const NUMBER = String.raw`\d*\.?\d+(?:e[+-]?\d+)?`;
const FORMULA = new RegExp(String.raw`^(?:x|\(x([+-]${NUMBER})\))((?:[*/]${NUMBER})*)([+-]${NUMBER})?$`);

/** Takes the edits out of a party's flags. */
export function parseEdits(flags: Flags): { edits: Edits | undefined; others: Flags } {
  const edits = {
    recode: new Map<string, Map<string, string>>(),
    convert: new Map<string, (value: number) => number>(),
  };
  const others: [string, string][] = [];
  const seen = new Set<string>();
  for (const [key, text] of Object.entries(flags)) {
    const [, kind, column] = EDIT_KEY.exec(key) ?? [];
    if (kind === undefined) others.push([key, text]);
    else if (!column) throw usage(key, 'name the column, as in recode.sex=Male:M,Female:F or convert.glucose=x*18.');
    else if (seen.has(keyOf(key))) throw usage(key, 'it is given twice. Remove one.');
    else if (kind === 'recode') edits.recode.set(column, parseSpellings(key, text));
    else edits.convert.set(column, parseFormula(key, text));
    seen.add(keyOf(key));
  }
  return { edits: edits.recode.size + edits.convert.size > 0 ? edits : undefined, others: Object.fromEntries(others) };
}

function usage(key: string, fault: string): EntenteError {
  return new EntenteError('usage', `--data-format ${key}: ${fault}`);
}

function parseSpellings(key: string, text: string): Map<string, string> {
  const malformed = usage(key, 'give OLD:NEW,OLD:NEW or, for values with a comma or a colon, {"OLD":"NEW"}.');
  let given: unknown;
  if (text.startsWith('{')) {
    try {
      given = JSON.parse(text);
    } catch {
      throw malformed;
    }
  } else {
    const pairs = text.split(',').map((pair) => pair.split(':'));
    if (pairs.some(({ length }) => length !== 2)) throw malformed;
    if (new Set(pairs.map(([from]) => from)).size < pairs.length)
      throw usage(key, 'a value is listed twice. Remove one.');
    given = Object.fromEntries(pairs);
  }
  const spellings = parseSettings(spellingsSetting(z.string()), given, `--data-format ${key}`, 'usage');
  return new Map(Object.entries(spellings).map(([from, to]) => [keyOf(from), tidy(to)]));
}

function parseFormula(key: string, text: string): (value: number) => number {
  const [whole, before = '0', steps = '', after = '0'] = FORMULA.exec(text.replaceAll(' ', '')) ?? [];
  const factor = (steps.match(/[*/][^*/]+/g) ?? []).reduce(
    (product, step) => (step.startsWith('*') ? product * Number(step.slice(1)) : product / Number(step.slice(1))),
    1,
  );
  if (whole === undefined || !Number.isFinite(factor) || factor === 0) {
    throw usage(key, 'give a formula such as x*18, x/2.2046, x*1.8+32 or (x-32)/1.8.');
  }
  const [shift, offset] = [Number(before), Number(after)];
  return (value) => (value + shift) * factor + offset;
}

/** `sheet`, with the party's new spellings in the rows below the header. */
export function withSpellings(sheet: Sheet): Sheet {
  const { grid, header, format } = sheet;
  const names = new ColumnNames(sheet);
  const byCell = new Map(
    [...(format.edits?.recode ?? [])].map(([column, spellings]) => [names.find(column), spellings]),
  );
  if (byCell.size === 0) return sheet;
  const respelt = (row: Row): Row => {
    const newText = (cell: number): string | undefined => byCell.get(cell)?.get(keyOf(row.text(cell)));
    return {
      line: row.line,
      length: row.length,
      text: (cell) => newText(cell) ?? row.text(cell),
      number: (cell, mark) => (newText(cell) === undefined ? row.number(cell, mark) : NaN),
    };
  };
  const scan: Grid['scan'] = (visit, wanted) =>
    grid.scan((row) => visit(grid.names || row.line > header.line ? respelt(row) : row), wanted);
  return { ...sheet, grid: Object.assign(Object.create(grid) as Grid, { scan }) };
}

/** Refuses an edit of a column that the file lacks. Only the `label` may be absent, from rows to predict. */
export function checkEdits(sheet: Sheet, { id, group }: Roles, label: string | undefined): void {
  const names = new ColumnNames(sheet);
  for (const kind of ['recode', 'convert'] as const) {
    for (const column of sheet.format.edits?.[kind].keys() ?? []) {
      if (names.has(column) && [id, group].includes(names.find(column)) && kind === 'convert') {
        throw dataError(`the column ${quote(column)} names rows, and has no unit. Correct --data-format convert.`);
      }
      if (names.has(column) || keyOf(column) === keyOf(label ?? '')) continue;
      throw names.lacking([column], `, which --data-format ${kind} names. Correct either.`);
    }
  }
}

/** Converts the numbers in place. Empty cells stay empty. */
export function convertUnits({ format }: Sheet, { matrix, readers }: Body): void {
  for (const [column, convert] of format.edits?.convert ?? []) {
    const slot = readers.findIndex(({ plan }) => keyOf(plan.name) === keyOf(column));
    // It is not among the columns that are read.
    if (slot < 0) continue;
    const fault = (what: string): Error =>
      dataError(`the column ${quote(column)} ${what}. Correct --data-format convert.`);
    if (readers[slot]!.texts > 0) throw fault('is read as categories, which have no unit');
    matrix.forEachRow((block, at) => {
      if (Math.abs((block[at + slot] = convert(block[at + slot]!))) > MAX_MAGNITUDE)
        throw fault('becomes too large to train on');
    });
  }
}
