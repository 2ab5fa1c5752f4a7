import { counted, quote } from '#core';
import { damaged, dataError } from '../bytes.js';
import { MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS } from '../limits.js';
import { keyOf, quotedList } from '../names.js';
import { withZip, type ZipEntry } from '../zip.js';
import { ValueRow, type Grid } from './grid.js';
import { countMatches, sampleRows, type SampledRow } from './header.js';
import { formatAdvice } from './settings.js';

const FORMAT = 'xlsx file';
const EXCEL_ROWS = 2 ** 20;
/** A row, or a cell that is not just formatting. */
const ADDRESS = /<(?:\w+:)?(?:row|c)\s(?:[^>]{0,200}?\s)?r=["']([A-Z]*)([^"']{1,20})["'][^>]{0,400}?(\/?)>/g;
const LONGEST_TAG = 700;

/** Opens the sheet that `wanted` names or numbers, or else the one that has the `expected` names. */
export async function openWorkbook(
  path: string,
  wanted: string | undefined,
  expected: ReadonlySet<string>,
): Promise<Grid> {
  await withZip(path, FORMAT, checkWorkbook);
  const { default: readWorkbook } = await import('read-excel-file/node');
  const sheets = await readWorkbook(path).catch((error: unknown) => {
    throw damaged(FORMAT, error);
  });
  const names = sheets.map(({ sheet }) => sheet);
  const named = (name: string) => sheets.find(({ sheet }) => keyOf(sheet) === keyOf(name)) ?? sheets[Number(name) - 1];
  const chosen = wanted === undefined ? sheets.filter(({ data }) => data.length > 0) : [named(wanted) ?? []].flat();
  if (chosen.length === 0) {
    throw dataError(
      wanted === undefined
        ? 'it is empty. Export it again.'
        : `it has no sheet ${quote(wanted)}, only ${quotedList(names)}. Correct ${formatAdvice('sheet', 'NAME')}.`,
    );
  }
  const grids = chosen.map(({ sheet, data }) => gridOf(sheet, data));
  const matches = await Promise.all(grids.map((grid) => mostMatches(grid, expected)));
  const [grid, rival] = grids.filter((_, i) => matches[i] === Math.max(...matches));
  if (!rival) return grids.length > 1 ? { ...grid!, sheet: chosen[grids.indexOf(grid!)]!.sheet } : grid!;
  throw dataError(`it has the sheets ${quotedList(names)}. Choose one with ${formatAdvice('sheet', 'NAME')}.`);
}

function gridOf(sheet: string, rows: readonly (readonly unknown[])[]): Grid {
  return {
    form: `xlsx, sheet ${quote(sheet)}`,
    unit: 'row',
    pointIsUsual: false,
    scan: (visit) => Promise.resolve().then(() => void rows.every((cells, i) => visit(new ValueRow(i + 1, cells)))),
  };
}

async function mostMatches(grid: Grid, expected: ReadonlySet<string>): Promise<number> {
  const rows: SampledRow[] = [];
  await sampleRows(grid, rows);
  return Math.max(0, ...rows.map((row) => countMatches(row, expected)));
}

/** The library checks no checksum, and fills each sheet's whole rectangle in memory. So both are checked first. */
async function checkWorkbook(entries: readonly ZipEntry[]): Promise<void> {
  if (!entries.some(({ name }) => name === 'xl/workbook.xml')) {
    throw dataError(
      'it is a zip file but no xlsx workbook. Unpack it, or save it as xlsx; for .npz, set dataset.name to array.',
    );
  }
  const tooLarge = (limit: string) =>
    dataError(`its sheets take more than ${limit}. Save the table as CSV or Parquet.`);
  const parts = entries.filter(({ name }) => /\.(?:xml|rels)$/.test(name));
  if (parts.reduce((sum, { size }) => sum + size, 0) > MAX_WORKBOOK_BYTES) throw tooLarge('1 GiB unpacked');
  let cells = 0;
  for (const part of parts) {
    cells += await rectangleOf(part);
    if (!(cells <= MAX_WORKBOOK_CELLS)) throw tooLarge(counted(MAX_WORKBOOK_CELLS, 'cell'));
  }
}

async function rectangleOf({ chunks }: ZipEntry): Promise<number> {
  let [rows, columns, text] = [0, 0, ''];
  for await (const chunk of chunks()) {
    text = text.slice(-LONGEST_TAG) + chunk.toString('latin1');
    for (const [, letters = '', digits, empty] of text.matchAll(ADDRESS)) {
      rows = Math.max(rows, Number(digits));
      if (!empty)
        columns = Math.max(
          columns,
          Buffer.from(letters).reduce((column, code) => column * 26 + code - 64, 0),
        );
    }
  }
  return rows > EXCEL_ROWS ? Infinity : rows * columns;
}
