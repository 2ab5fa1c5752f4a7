import { counted } from '#core';
import { dataError } from '../bytes.js';
import { MAX_COLUMNS } from '../limits.js';
import { formatAdvice, type Format } from './format.js';
import { isBlank, placeOf, type Grid } from './grid.js';
import type { Header, HeaderHints } from './header.js';
import { byPosition, checkNames, hasKnownNames, lacksHeader } from './no-header.js';
import { looksNumeric } from './numbers.js';
import { best, countMatches, filled, sampleRows, type SampledRow } from './sampled-rows.js';

/** Finds the column names, below any titles. `expected` holds the keys of names that the file probably has. */
export async function findHeader(
  grid: Grid,
  format: Format,
  expected: ReadonlySet<string>,
  hints: HeaderHints,
): Promise<Header> {
  if (grid.names) {
    if (grid.names.length <= MAX_COLUMNS) return { line: 0, names: grid.names, titles: 0 };
    throw dataError(`it has more than ${counted(MAX_COLUMNS, 'column')}. Use fewer, or the array data set.`);
  }
  const { header: given, missing } = format;
  const { rows, titles } = await rowsFrom(grid, typeof given === 'number' ? given : undefined);
  if (given === 'none') return byPosition(grid, rows);
  const row = given === undefined ? likeliestHeader(rows, expected) : rows[0]!;
  const isVouched = (given !== undefined && !hints.lineFromJob) || hasKnownNames(row, hints);
  if (!isVouched && given === undefined && (await lacksHeader(grid, rows, hints.label, missing))) {
    return byPosition(grid, rows);
  }
  const [above, below] = [rows.slice(0, rows.indexOf(row)), rows.slice(rows.indexOf(row) + 1)];
  const rowNames = hasRowNames(grid, row, below);
  const names = rowNames ? ['', ...row.cells] : row.cells;
  // A job that picks the line could pick a person's, and expect that person's name.
  if (!isVouched) await checkNames(grid, { ...row, cells: names }, given === undefined ? expected : new Set(), missing);
  checkTitles(grid, above, row);
  return { line: row.line, names, titles: titles + above.length, rowNames };
}

/** The first rows, from the header on if its line is given, and how many with content were passed over. */
async function rowsFrom(grid: Grid, line: number | undefined): Promise<{ rows: SampledRow[]; titles: number }> {
  const rows: SampledRow[] = [];
  await sampleRows(grid, rows, line);
  if (line === undefined) {
    if (rows.length === 0) throw dataError('it is empty. Export it again.');
    return { rows, titles: 0 };
  }
  if (rows[0]?.line !== line) {
    throw dataError(`${grid.unit} ${line} holds no column names. Correct ${formatAdvice('header', String(line))}.`);
  }
  let titles = 0;
  await grid.scan((row) => {
    if (row.line < line && !isBlank(row)) titles++;
    return row.line < line;
  });
  return { rows, titles };
}

/** A header that has lost its last name is a cell short too, so the first cells must be such as R writes. */
function hasRowNames(grid: Grid, header: SampledRow, below: readonly SampledRow[]): boolean {
  const width = header.cells.length;
  if (!grid.delimited || header.cells[0] === '' || below.some(({ cells }) => cells.length !== width + 1)) return false;
  const names = below.map(({ cells }) => cells[0]!);
  if (below.every(({ cells }) => cells[width] === '') || new Set(names).size < names.length) return false;
  if (below.every(({ startsQuoted }) => startsQuoted)) return true;
  const counts = names.every((name, i) => name === String(i + 1));
  return names.length > 1 && !/^s?id$/i.test(header.cells[0]!) && (counts || !names.some(looksNumeric));
}

function checkTitles(grid: Grid, titles: readonly SampledRow[], header: SampledRow): void {
  const data = titles.find((row) => looksLikeData(row, header));
  if (!data) return;
  throw dataError(
    `${placeOf(grid, data.line)} looks like a row of data, but the header seems to be below it, on ${placeOf(grid, header.line)}. Move the header to the top or, to skip all above it, set ${formatAdvice('header', String(header.line))}.`,
  );
}

/** A title may pair a name with a number, as in "Year, 2024". A row of data has more numbers, or fills the header. */
function looksLikeData(row: SampledRow, header: SampledRow): boolean {
  const [cells, width] = [filled(row), filled(header).length];
  const numbers = cells.filter(looksNumeric).length;
  if (numbers === 0 || cells.length <= width / 2) return false;
  return numbers > cells.length / 2 || cells.length >= Math.max(width, 3);
}

function likeliestHeader(rows: readonly SampledRow[], expected: ReadonlySet<string>): SampledRow {
  const widest = Math.max(...rows.map((row) => filled(row).length));
  const isWide = (row: SampledRow) => filled(row).length > widest / 2;
  const firstData = rows.findIndex((row) => isWide(row) && row.cells.some(looksNumeric));
  // Past the first row of numbers, the header must prove itself: by several names, or by one and by being the widest yet.
  const provesItself = (row: SampledRow, i: number) =>
    countMatches(row, expected) >
    (rows.slice(0, i).every((above) => filled(above).length < filled(row).length) ? 0 : 1);
  const candidates = rows.filter((row, i) => firstData < 0 || i <= firstData || provesItself(row, i));
  return best(candidates, (row) => {
    const words = new Set(filled(row).filter((cell) => !looksNumeric(cell)));
    return [countMatches(row, expected), Number(isWide(row)), words.size];
  })!;
}
