import { lookalike, quote } from '#core';
import { dataError } from '../bytes.js';
import { keyOf, quotedList } from '../names.js';
import { formatAdvice } from './format.js';
import { placeOf } from './grid.js';
import type { Sheet } from './sheet.js';

/** What pandas and R leave above a column of row numbers. */
const INDEX_NAME = /^(?:|unnamed: 0(?:\.\d+)?|__index_level_\d+__)$/;

export function isIndex(name: string, cell: number): boolean {
  return INDEX_NAME.test(keyOf(name)) && (name !== '' || cell === 0);
}

/** Looks up a file's columns by name. */
export class ColumnNames {
  readonly #cells = new Map<string, number[]>();

  constructor(readonly sheet: Sheet) {
    sheet.header.names.forEach((name, cell) => {
      const duplicates = this.#cells.get(keyOf(name));
      if (duplicates) duplicates.push(cell);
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
    const [cell, duplicate] = this.#cells.get(keyOf(name))!;
    if (duplicate === undefined) return cell;
    throw dataError(
      `columns ${cell! + 1} and ${duplicate + 1} of ${this.#where()} are both named ${quote(name)}. Rename one, or list the name under dataset.ignore.`,
    );
  }

  /** `purpose` goes on from "there is no column X". */
  lacking(names: readonly string[], purpose: string): Error {
    const { grid, header } = this.sheet;
    const present = header.names.filter((name) => name !== '');
    const meant = names.length === 1 && present.length > 1 ? lookalike(names[0]!, present) : undefined;
    const guess = meant === undefined ? '' : ` The nearest is ${quote(meant)}.`;
    if (header.absent) {
      return dataError(
        `there is no column ${quotedList(names)}${purpose} The file has no header, so its columns are named by position, from 1 to ${present.length}.`,
      );
    }
    const keys = [
      formatAdvice('header', 'LINE', 'none'),
      ...(grid.delimited ? [formatAdvice('separator', 'NAME')] : []),
    ];
    const misread = grid.names ? '' : ` If those are not its column names, set ${keys.join(' or ')}.`;
    return dataError(
      `there is no column ${quotedList(names)}${purpose} The names in ${this.#where()} are ${quotedList(present)}.${guess}${misread}`,
    );
  }

  #where(): string {
    const { grid, header } = this.sheet;
    return grid.names ? 'the file' : `the header on ${placeOf(grid, header.line)}`;
  }
}
