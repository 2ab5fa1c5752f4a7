import { counted } from '#core';
import { DEFAULT_MAX_CATEGORIES, FEW_VALUES, isIdentifier, SMALLEST_CELL, type ColumnProfile } from '#data';
import { namesCode, namesNumbering } from './names.js';

/** What one party can count on when a table is dealt to three, as init suggests, and chance is unkind. */
export const shareOf = (count: number): number => count / 5;

const UNREADABLE = 'some of its cells cannot be read';

/** Why the column must not be a feature, if it must not. The job is shared, so no reason quotes a cell. */
export function reasonToIgnore(column: ColumnProfile, rows: number): string | undefined {
  const { kind, distinct, missing, commonest, fault } = column;
  if (column.index) return "it is the file's index";
  if (kind === 'empty') return fault ? UNREADABLE : 'it is empty';
  if (kind === 'date') return 'it holds dates; to learn from them, say how under dataset.dates';
  const values = `${counted(distinct, 'distinct value')} in ${counted(rows, 'row')}`;
  if (looksLikeIdentifier(column, rows)) return `it looks like an identifier, with ${values}`;
  if (kind === 'category' && identifies(column, rows))
    return `it looks like an identifier or free text, with ${values}`;
  if (kind === 'category' && distinct > DEFAULT_MAX_CATEGORIES)
    return `it is text with ${distinct} values, more than the ${DEFAULT_MAX_CATEGORIES} that a party names; to learn from it, list them under dataset.categories`;
  if (fault) return UNREADABLE;
  // A table that is itself smaller is only a sample of what the parties have.
  if (rows < SMALLEST_CELL) return undefined;
  if (kind === 'category' && commonest < SMALLEST_CELL)
    return `no value of it has the ${SMALLEST_CELL} rows that a party needs to name it; to learn from it, list them under dataset.categories`;
  return rows - missing < SMALLEST_CELL
    ? `fewer than ${SMALLEST_CELL} rows have it, so a party tells nothing of it`
    : undefined;
}

function identifies({ distinct, missing }: ColumnProfile, rows: number): boolean {
  return isIdentifier({ values: distinct, rows: shareOf(rows - missing) });
}

/** By its name and how seldom its values repeat, or because it only numbers the rows. */
export function looksLikeIdentifier(column: ColumnProfile, rows: number): boolean {
  const { name, kind, distinct, wholeNumbers, allDistinct } = column;
  if (column.index) return true;
  if (!wholeNumbers && kind !== 'category') return false;
  if (namesCode(name)) return allDistinct || distinct > DEFAULT_MAX_CATEGORIES || identifies(column, rows);
  if (!allDistinct || distinct <= FEW_VALUES) return false;
  return namesNumbering(name) || (wholeNumbers && distinct > 2 * FEW_VALUES && hasNoGaps(column));
}

function hasNoGaps({ values, distinct }: ColumnProfile): boolean {
  const filled = values().filter((value) => !Number.isNaN(value));
  const span = filled.reduce((a, b) => Math.max(a, b)) - filled.reduce((a, b) => Math.min(a, b)) + 1;
  return span < distinct * 1.001;
}

/** Whether the column's numbers name things, as a site's or a diagnosis's code does. */
export function holdsCodes({ name, wholeNumbers, distinct, categorical = false }: ColumnProfile): boolean {
  return categorical || (wholeNumbers && distinct > 2 && namesCode(name));
}
