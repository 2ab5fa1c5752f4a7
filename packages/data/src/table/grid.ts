import { quote } from '#core';
import { tidy } from '../names.js';

/** One row of a file. It is valid only during the call that it is passed to. */
export interface Row {
  /** Where it starts, from 1, as the file's owner would look it up. */
  readonly line: number;
  readonly length: number;
  /** Without surrounding spaces; empty beyond the row's end. */
  text(cell: number): string;
  /**
   * The quick way to a number: the cell's value if it is stored as a number or is bare digits, with no leading
   * zero and at most one decimal mark of the character code `mark`. Otherwise NaN, and the text decides.
   */
  number(cell: number, mark: number): number;
  isQuoted?(cell: number): boolean;
}

/** Returns false to stop reading. */
export type Visit = (row: Row) => boolean;

/** What a file says of a column, besides its name and its cells. */
export interface ColumnTraits {
  /** It names the rows, as pandas' index does. */
  readonly index?: boolean;
  /** Its values are categories, even if they are numbers. */
  readonly category?: boolean;
  /** The list or struct that it is a part of. */
  readonly parent?: string;
}

/** A table file of any format, as rows of cells. */
export interface Grid {
  /** Such as "UTF-8 text, separated by commas". */
  readonly form: string;
  /** In text, a short row has lost cells; elsewhere its last cells are empty. */
  readonly delimited?: boolean;
  /** What the format calls a row's place. */
  readonly unit: 'line' | 'row';
  /** The column names, where the format keeps them apart from the rows. */
  readonly names?: readonly string[];
  /** For each of `names`. */
  readonly traits?: readonly ColumnTraits[];
  /** The sheet's name, if the workbook has others that hold cells. */
  readonly sheet?: string;
  /** Whether `1.234` is a decimal unless the file shows otherwise. */
  readonly pointIsUsual: boolean;
  /** Reads from the start. Cells other than those in `wanted` may be left empty. */
  scan(visit: Visit, wanted?: readonly number[]): Promise<void>;
  /** Why the cells of a column below a line cannot be used, once they have been scanned. They were read as empty. */
  faultIn?(cell: number, below: number): Error | undefined;
}

export function placeOf(grid: Grid, line: number, column?: string): string {
  return `${grid.unit} ${line}${column === undefined ? '' : `, column ${quote(column)}`}`;
}

export function isBlank(row: Row, from = 0): boolean {
  for (let cell = from; cell < row.length; cell++) {
    if (!Number.isNaN(row.number(cell, 0)) || row.text(cell) !== '') return false;
  }
  return true;
}

function textOf(value: unknown): string {
  if (typeof value === 'string') return tidy(value);
  if (typeof value === 'number' || typeof value === 'bigint' || typeof value === 'boolean') return String(value);
  if (value === null || value === undefined) return '';
  return JSON.stringify(value, (_, item: unknown) => (typeof item === 'bigint' ? String(item) : item));
}

/** A row of a format whose cells have types. */
export class ValueRow implements Row {
  constructor(
    readonly line: number,
    readonly values: readonly unknown[],
  ) {}

  get length(): number {
    return this.values.length;
  }

  text(cell: number): string {
    return textOf(this.values[cell]);
  }

  number(cell: number): number {
    const value = this.values[cell];
    return typeof value === 'number' || typeof value === 'bigint' ? Number(value) : NaN;
  }
}
