import { counted } from '#core';
import { dataError } from '../bytes.js';
import { MAX_COLUMNS } from '../limits.js';
import { keyOf } from '../names.js';
import { isBlank, placeOf, type Grid, type Row } from './grid.js';
import { looksNumeric } from './numbers.js';
import { formatAdvice } from './settings.js';

export interface SampledRow {
  readonly line: number;
  readonly cells: readonly string[];
}

export interface Header {
  /** 0 where the format keeps the names apart from the rows. */
  readonly line: number;
  /** Empty for a nameless column. */
  readonly names: readonly string[];
  /** How many rows with content stand above it. */
  readonly titles: number;
}

const SAMPLE_ROWS = 100;
const SAMPLE_CELLS = 20_000;
const FEWEST_ROWS = 5;

const cellsOf = (row: Row) => Array.from({ length: row.length }, (_, cell) => row.text(cell));
const filled = ({ cells }: SampledRow) => cells.filter((cell) => cell !== '');

/** Adds the first rows with content to `rows`. */
export async function sampleRows(grid: Grid, rows: SampledRow[]): Promise<void> {
  let cells = 0;
  await grid.scan((row) => {
    if (isBlank(row)) return true;
    rows.push({ line: row.line, cells: cellsOf(row) });
    cells += row.length;
    return rows.length < (cells < SAMPLE_CELLS ? SAMPLE_ROWS : FEWEST_ROWS);
  });
}

export function countMatches({ cells }: SampledRow, expected: ReadonlySet<string>): number {
  return new Set(cells.map(keyOf).filter((key) => expected.has(key))).size;
}

/** The first item of the highest rank. Ranks compare number by number. */
export function best<T>(items: readonly T[], rank: (item: T) => readonly number[]): T | undefined {
  const ranked = items.map((item) => ({ item, rank: rank(item) }));
  return ranked.sort((a, b) => b.rank.map((value, i) => value - a.rank[i]!).find((lead) => lead !== 0) ?? 0)[0]?.item;
}

/** Finds the column names, below any titles. `expected` holds the keys of names that the file probably has. */
export async function findHeader(grid: Grid, line: number | undefined, expected: ReadonlySet<string>): Promise<Header> {
  if (grid.names) {
    if (grid.names.length <= MAX_COLUMNS) return { line: 0, names: grid.names, titles: 0 };
    throw dataError(`it has more than ${counted(MAX_COLUMNS, 'column')}. Use fewer, or the array data set.`);
  }
  if (line !== undefined) return headerAt(grid, line);
  const rows: SampledRow[] = [];
  await sampleRows(grid, rows);
  const header = likeliestHeader(rows, expected);
  if (!header) throw dataError('it is empty. Export it again.');
  const titles = rows.slice(0, rows.indexOf(header));
  const data = titles.find((row) => looksLikeData(row, header));
  if (!data) return { line: header.line, names: header.cells, titles: titles.length };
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

async function headerAt(grid: Grid, line: number): Promise<Header> {
  let names: string[] = [];
  let titles = 0;
  await grid.scan((row) => {
    if (row.line === line) names = cellsOf(row);
    else if (row.line < line && !isBlank(row)) titles++;
    return row.line < line;
  });
  if (names.some((name) => name !== '')) return { line, names, titles };
  throw dataError(`${grid.unit} ${line} holds no column names. Correct ${formatAdvice('header', String(line))}.`);
}

function likeliestHeader(rows: readonly SampledRow[], expected: ReadonlySet<string>): SampledRow | undefined {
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
  });
}
