import type { Format } from './format.js';
import type { Grid } from './grid.js';
import type { Header } from './header.js';

/** A file whose header has been found. */
export interface Sheet {
  readonly grid: Grid;
  readonly header: Header;
  readonly format: Format;
}

/** Throws if one of these columns, which have been read, is stored in a way that gives no values. */
export function checkStored({ grid, header }: Sheet, cells: readonly number[]): void {
  for (const cell of cells) {
    const fault = grid.faultIn?.(cell, header.line);
    if (fault) throw fault;
  }
}
