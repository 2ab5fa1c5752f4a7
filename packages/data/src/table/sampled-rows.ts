import { keyOf } from '../names.js';
import { isBlank, type Grid, type Row } from './grid.js';

/** One of the first rows, from which a file's form is worked out. */
export interface SampledRow {
  readonly line: number;
  readonly cells: readonly string[];
  readonly startsQuoted: boolean;
}

const SAMPLE_ROWS = 100;
const SAMPLE_CELLS = 20_000;
const FEWEST_ROWS = 5;

const sampled = (row: Row): SampledRow => ({
  line: row.line,
  cells: Array.from({ length: row.length }, (_, cell) => row.text(cell)),
  startsQuoted: row.isQuoted?.(0) ?? false,
});
export const filled = ({ cells }: SampledRow): string[] => cells.filter((cell) => cell !== '');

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
