import { counted } from '#core';
import { dataError } from '../bytes.js';
import { MAX_WORKBOOK_CELLS } from '../limits.js';
import type { ZipEntry } from '../zip.js';
import { ValueRow } from './grid.js';
import { readXml, RichText, unescaped, type Workbook } from './xlsx-parts.js';

export interface Worksheet {
  /** Those with content, from the top. */
  readonly rows: readonly ValueRow[];
  /** Of the rectangle that holds them. */
  readonly cells: number;
  /** By column: the rows of formulas whose result was not saved. */
  readonly unsaved: ReadonlyMap<number, readonly number[]>;
}

export function tooLarge(limit: string): Error {
  return dataError(`its sheets take more than ${limit}. Save the table as CSV or Parquet.`);
}

/** A cell as its tags are met. */
interface Cell {
  readonly type: string;
  readonly style: number;
  hasFormula: boolean;
  stored: string | undefined;
}

/** The rows of a column's formulas. */
interface Formulas {
  readonly blank: number[];
  readonly zero: number[];
  anyOther: boolean;
}

/** `room` is how many cells it may take. */
export async function readWorksheet(part: ZipEntry, workbook: Workbook, room: number): Promise<Worksheet> {
  const rows = new Map<number, unknown[]>();
  const formulas = new Map<number, Formulas>();
  const rich = new RichText();
  let [line, column, height, width] = [0, -1, 0, 0];
  let cell: Cell | undefined;

  const finish = (done: Cell): void => {
    const value = done.type === 'inlineStr' ? rich.take() : valueOf(done, workbook);
    // A formula that gives an empty text has the type of text, and a value tag.
    const isUnsaved = done.hasFormula && !value && !done.stored && (done.type === 'n' || done.stored === undefined);
    if (!isUnsaved && !done.hasFormula && (value === null || value === '')) return;
    if (!(Number.isInteger(line) && line > 0)) throw new Error('a row has no number');
    [height, width] = [Math.max(height, line), Math.max(width, column + 1)];
    if (height * width > room) throw tooLarge(counted(MAX_WORKBOOK_CELLS, 'cell'));
    if (!rows.has(line)) rows.set(line, []);
    rows.get(line)![column] = value;
    if (!done.hasFormula) return;
    if (!formulas.has(column)) formulas.set(column, { blank: [], zero: [], anyOther: false });
    const own = formulas.get(column)!;
    if (isUnsaved) own.blank.push(line);
    else if (done.stored === '0' && done.type === 'n') own.zero.push(line);
    else own.anyOther = true;
  };

  await readXml(part, {
    open(tag, of) {
      if (tag === 'row') [line, column] = [Number(of('r') ?? line + 1), -1];
      else if (tag === 'c') {
        column = columnOf(of('r')) ?? column + 1;
        cell = { type: of('t') ?? 'n', style: Number(of('s') ?? 0), hasFormula: false, stored: undefined };
      } else if (tag === 'f' && cell) cell.hasFormula = true;
      else rich.open(tag);
    },
    close(tag, text) {
      if (!cell) return;
      if (tag === 'v') cell.stored = text;
      else if (tag !== 'c') rich.close(tag, text);
      else {
        finish(cell);
        cell = undefined;
      }
    },
  });
  return {
    rows: Array.from(rows, ([number, values]) => new ValueRow(number, values)).sort((a, b) => a.line - b.line),
    cells: height * width,
    // XlsxWriter, which pandas and Polars use, saves 0 for every result that it was not given.
    unsaved: new Map(
      Array.from(formulas, ([at, { blank, zero, anyOther }]) => [
        at,
        workbook.uncomputed && !anyOther ? blank.concat(zero) : blank,
      ]),
    ),
  };
}

/** From 0, of an address such as `AB12`. */
function columnOf(address = ''): number | undefined {
  let column = 0;
  for (let i = 0; address.charCodeAt(i) >= 65; i++) column = column * 26 + (address.charCodeAt(i) & 31);
  return column > 0 ? column - 1 : undefined;
}

/** An error such as `#DIV/0!` is an empty cell. */
function valueOf({ type, style, stored }: Cell, { strings, readers }: Workbook): unknown {
  if (!stored || type === 'e') return null;
  if (type === 'str') return unescaped(stored);
  if (type === 'b') return stored === '1' || stored === 'true';
  if (type === 'd') return stored.replace(/T00:00:00(?:\.0+)?$/, '');
  const number = Number(stored);
  const value =
    type === 's' ? strings[number] : Number.isFinite(number) ? (readers[style]?.(number) ?? number) : undefined;
  if (value === undefined) throw new Error('a cell holds what its type does not allow');
  return value;
}
