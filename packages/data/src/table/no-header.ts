// Tells a header from a row of data, and names the columns of a file that has none.
import { quote } from '#core';
import { dataError } from '../bytes.js';
import { keyOf } from '../names.js';
import { formatAdvice, type Format } from './format.js';
import { placeOf, type Grid } from './grid.js';
import { headerEvidence, resemblesData } from './header-evidence.js';
import type { Header, HeaderHints } from './header.js';
import { looksNumeric } from './numbers.js';
import { countMatches, filled, type SampledRow } from './sampled-rows.js';

const isPosition = (name: string) => /^[1-9]\d*$/.test(name);

/** Positions prove nothing, since any row of small numbers may have them all. */
export function hasKnownNames(row: SampledRow, { known, label }: HeaderHints): boolean {
  if (!known) return false;
  const keys = new Set(known.map(keyOf));
  const arePositions = [...keys, label ?? ''].every((key) => isPosition(key) && Number(key) <= row.cells.length + 1);
  const inOrder = row.cells.every((cell, i) => cell === String(i + 1));
  return countMatches(row, keys) === keys.size && (!arePositions || inOrder);
}

/** Only a lone word is taken for a title here, so that no row is lost. */
function firstOfData(rows: readonly SampledRow[]): SampledRow {
  const isTitle = (row: SampledRow) => filled(row).length === 1 && !looksNumeric(filled(row)[0]!);
  return rows.find((row) => !isTitle(row)) ?? rows[0]!;
}

export function byPosition(grid: Grid, rows: readonly SampledRow[]): Header {
  const first = firstOfData(rows);
  const length = grid.delimited ? first.cells.length : Math.max(...rows.map(({ cells }) => cells.length));
  const names = Array.from({ length }, (_, cell) => String(cell + 1));
  return { line: first.line - 1, names, titles: rows.indexOf(first), absent: true };
}

/** A job that names its label by position expects no header. It may still get one, such as pandas' 0, 1, 2. */
export async function lacksHeader(
  grid: Grid,
  rows: readonly SampledRow[],
  label: string | undefined,
  missing: Format['missing'],
): Promise<boolean> {
  if (label === undefined || !isPosition(label)) return false;
  const first = firstOfData(rows);
  // A label such as 2024 is a name. One more than the cells is a last label that `predict` does without.
  if (Number(label) > Math.max(...rows.map(({ cells }) => cells.length)) + 1) return false;
  const evidence = await headerEvidence(grid, first, missing);
  const named = first.cells.indexOf(label);
  if (named < 0) return resemblesData(evidence) || (evidence.headings === 0 && evidence.numbers > 0);
  if (!resemblesData(evidence)) return false;
  if (named + 1 === Number(label) && !first.cells.every((cell, i) => cell === String(i + 1))) return true;
  throw dataError(
    `${placeOf(grid, first.line)} looks like a row of data, but its column ${named + 1} holds ${quote(label)}, the name of the label. If the file has no header and the label is column ${label}, set ${formatAdvice('header', 'none')}. If those are the names, give --data-format header=${first.line}.`,
  );
}

/** `expected` holds the keys of names that speak for a row. */
export async function checkNames(
  grid: Grid,
  row: SampledRow,
  expected: ReadonlySet<string>,
  missing: Format['missing'],
): Promise<void> {
  const evidence = await headerEvidence(grid, row, missing);
  // Beside a word that the job knows, numbers are wavelengths or years.
  const isNamed =
    evidence.likeWords === 0 && row.cells.some((cell) => !looksNumeric(cell) && expected.has(keyOf(cell)));
  if (isNamed || !resemblesData(evidence)) return;
  throw dataError(
    `${placeOf(grid, row.line)} looks like a row of data, not like column names, which would be sent to the server. If the file has no header, add one, or name the label by its column's position, from 1 to ${row.cells.length}. If those are the names, give --data-format header=${row.line}.`,
  );
}
