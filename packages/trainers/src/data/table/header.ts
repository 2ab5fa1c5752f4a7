import { counted, quote } from '#core';
import { dataError } from '../bytes.js';
import { MAX_COLUMNS } from '../limits.js';
import { keyOf } from '../names.js';
import { likenessOf, resemblesData } from './first-row.js';
import { isBlank, placeOf, type Grid, type Row } from './grid.js';
import { looksNumeric } from './numbers.js';
import { formatAdvice, type Format } from './settings.js';

export interface SampledRow {
  readonly line: number;
  readonly cells: readonly string[];
  readonly startsQuoted: boolean;
}

export interface Header {
  /** The rows of data are those after it. 0 where the format keeps the names apart from the rows. */
  readonly line: number;
  /** Empty for a nameless column. */
  readonly names: readonly string[];
  /** How many rows with content stand above it. */
  readonly titles: number;
  /** The file has no header, and its columns are named by position. */
  readonly absent?: boolean;
  /** The header is a cell short, as R writes it above row names. */
  readonly rowNames?: boolean;
}

/** What a job says of a file's columns. */
export interface HeaderHints {
  /** If it is a position such as 4, the file may have no header. */
  readonly label?: string | undefined;
  /** The features, where the job or a model lists them. A row that has them all is the header. */
  readonly known?: readonly string[] | undefined;
  /** Whether `format.header` is the job's word rather than the party's. */
  readonly lineFromJob?: boolean;
}

const SAMPLE_ROWS = 100;
const SAMPLE_CELLS = 20_000;
const FEWEST_ROWS = 5;

const sampled = (row: Row): SampledRow => ({
  line: row.line,
  cells: Array.from({ length: row.length }, (_, cell) => row.text(cell)),
  startsQuoted: row.isQuoted?.(0) ?? false,
});
const filled = ({ cells }: SampledRow) => cells.filter((cell) => cell !== '');

/** Adds the first rows with content to `rows`, from a line on. */
export async function sampleRows(grid: Grid, rows: SampledRow[], from = 1): Promise<void> {
  let cells = 0;
  await grid.scan((row) => {
    if (row.line < from || isBlank(row)) return true;
    rows.push(sampled(row));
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
  if (!isVouched) await checkNames(grid, { ...row, cells: names }, expected, missing);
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

const isPosition = (name: string) => /^[1-9]\d*$/.test(name);

/** Positions prove nothing, since any row of small numbers may have them all. */
function hasKnownNames(row: SampledRow, { known, label }: HeaderHints): boolean {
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

function byPosition(grid: Grid, rows: readonly SampledRow[]): Header {
  const first = firstOfData(rows);
  const length = grid.delimited ? first.cells.length : Math.max(...rows.map(({ cells }) => cells.length));
  const names = Array.from({ length }, (_, cell) => String(cell + 1));
  return { line: first.line - 1, names, titles: rows.indexOf(first), absent: true };
}

/** A job that names its label by position expects no header. It may still get one, such as pandas' 0, 1, 2. */
async function lacksHeader(
  grid: Grid,
  rows: readonly SampledRow[],
  label: string | undefined,
  missing: Format['missing'],
): Promise<boolean> {
  if (label === undefined || !isPosition(label)) return false;
  const first = firstOfData(rows);
  // A label such as 2024 is a name. One more than the cells is a last label that `predict` does without.
  if (Number(label) > Math.max(...rows.map(({ cells }) => cells.length)) + 1) return false;
  const likeness = await likenessOf(grid, first, missing);
  const named = first.cells.indexOf(label);
  if (named < 0) return resemblesData(likeness) || (likeness.headings === 0 && likeness.numbers > 0);
  if (!resemblesData(likeness)) return false;
  if (named + 1 === Number(label) && !first.cells.every((cell, i) => cell === String(i + 1))) return true;
  throw dataError(
    `${placeOf(grid, first.line)} looks like a row of data, but its column ${named + 1} holds ${quote(label)}, the name of the label. If the file has no header and the label is column ${label}, set ${formatAdvice('header', 'none')}. If those are the names, give --data-format header=${first.line}.`,
  );
}

async function checkNames(
  grid: Grid,
  row: SampledRow,
  expected: ReadonlySet<string>,
  missing: Format['missing'],
): Promise<void> {
  const likeness = await likenessOf(grid, row, missing);
  // Beside a word that the job knows, numbers are wavelengths or years.
  const isNamed =
    likeness.likeWords === 0 && row.cells.some((cell) => !looksNumeric(cell) && expected.has(keyOf(cell)));
  if (isNamed || !resemblesData(likeness)) return;
  throw dataError(
    `${placeOf(grid, row.line)} looks like a row of data, not like column names, which would be sent to the server. If the file has no header, add one, or name the label by its column's position, from 1 to ${row.cells.length}. If those are the names, give --data-format header=${row.line}.`,
  );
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
