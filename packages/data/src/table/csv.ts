import { EntenteError } from '#core';
import { CsvScanner } from './csv-scanner.js';
import { SEPARATOR_NAMES } from './format.js';
import type { Grid } from './grid.js';
import { looksNumeric } from './numbers.js';
import { best, countMatches, sampleRows, type SampledRow } from './sampled-rows.js';
import type { TextFile } from './text-file.js';

/** Opens delimited text. `expected` holds the keys of the column names that it probably has. */
export async function openCsv(file: TextFile, given: string | undefined, expected: ReadonlySet<string>): Promise<Grid> {
  const stated = /^"?sep=([\t ,;:|^~!#@])"?[\t,;]*[\r\n]/i.exec(file.head)?.[1];
  const gridOf = (separator: string): Grid => ({
    form: `${file.encoding} text with the separator ${nameOf(separator)}`,
    delimited: true,
    unit: 'line',
    // Those who write decimal commas do not separate cells with commas.
    pointIsUsual: separator === ',',
    scan: (visit) =>
      new CsvScanner(separator).scan(file.chunks, (row) => (stated !== undefined && row.line === 1) || visit(row)),
  });
  const known = stated ?? given;
  if (known !== undefined) return gridOf(known);

  // A number turns up under a wrong separator too.
  const words = new Set([...expected].filter((key) => !looksNumeric(key)));
  const trials = [];
  for (const separator of Object.values(SEPARATOR_NAMES)) {
    const rows = await readableRows(gridOf(separator));
    const even = evenRows(rows);
    if (even === 0) continue;
    const matches = Math.max(...rows.map((row) => countMatches(row, words)));
    // Spaces are common inside cells, so they separate only if every row agrees, or all but R's short header.
    if (separator === ' ' && even < rows.length - Number(matches > 0 && isCellShort(rows))) continue;
    trials.push({ separator, rank: [matches, even] });
  }
  return gridOf(best(trials, ({ rank }) => rank)?.separator ?? ',');
}

function nameOf(separator: string): string {
  return Object.entries(SEPARATOR_NAMES).find(([, sign]) => sign === separator)?.[0] ?? separator;
}

/** The first rows, up to any fault: under the wrong separator, quotes seem misplaced. */
async function readableRows(grid: Grid): Promise<SampledRow[]> {
  const rows: SampledRow[] = [];
  await sampleRows(grid, rows).catch((error: unknown) => {
    if (!(error instanceof EntenteError)) throw error;
  });
  return rows;
}

function isCellShort([header, row]: readonly SampledRow[]): boolean {
  return header!.cells.length > 1 && header!.cells.length + 1 === row?.cells.length;
}

/** How many rows share the most common length, if that is above one cell. */
function evenRows(rows: readonly SampledRow[]): number {
  const counts = new Map<number, number>();
  for (const { cells } of rows) if (cells.length > 1) counts.set(cells.length, (counts.get(cells.length) ?? 0) + 1);
  return Math.max(0, ...counts.values());
}
