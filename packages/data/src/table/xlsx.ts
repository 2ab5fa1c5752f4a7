import { quote } from '#core';
import { damaged, dataError } from '../bytes.js';
import { MAX_WORKBOOK_BYTES, MAX_WORKBOOK_CELLS } from '../limits.js';
import { keyOf, quotedList } from '../names.js';
import { withZip, type ZipEntry } from '../zip.js';
import { formatAdvice } from './format.js';
import type { Grid } from './grid.js';
import { best, countMatches, sampleRows, type SampledRow } from './sampled-rows.js';
import { readWorkbook, WORKBOOK_PART, type SheetEntry } from './xlsx-parts.js';
import { readWorksheet, tooLarge, type Worksheet } from './xlsx-sheet.js';

const FORMAT = 'xlsx file';

interface NamedSheet extends Worksheet {
  readonly name: string;
}

/** Opens the sheet that `wanted` names or numbers, or else the visible one that has the `expected` names. */
export async function openWorkbook(
  path: string,
  wanted: string | undefined,
  expected: ReadonlySet<string>,
): Promise<Grid> {
  const sheets = await withZip(path, FORMAT, (entries) =>
    readSheets(entries, wanted).catch((error: unknown) => {
      throw damaged(FORMAT, error);
    }),
  );
  const [sheet, ...rivals] = sheets.length > 1 ? await likeliest(sheets, expected) : sheets;
  if (rivals.length === 0) return { ...gridOf(sheet!), ...(sheets.length > 1 && { sheet: sheet!.name }) };
  const names = quotedList([sheet!, ...rivals].map(({ name }) => name));
  throw dataError(`it has the sheets ${names}. Choose one with ${formatAdvice('sheet', 'NAME')}.`);
}

/** The wanted sheet, or else the visible ones that have content. There is at least one. */
async function readSheets(entries: readonly ZipEntry[], wanted: string | undefined): Promise<NamedSheet[]> {
  if (!entries.some(({ name }) => name === WORKBOOK_PART)) {
    throw dataError(
      'it is a zip file but no xlsx workbook. Unpack it, or save it as xlsx; for .npz, set dataset.name to array.',
    );
  }
  const parts = entries.filter(({ name }) => /\.(?:xml|rels)$/.test(name));
  if (parts.reduce((sum, { size }) => sum + size, 0) > MAX_WORKBOOK_BYTES) throw tooLarge('1 GiB unpacked');
  const workbook = await readWorkbook(entries);
  const chosen =
    wanted === undefined ? workbook.sheets.filter(({ hidden }) => !hidden) : [named(workbook.sheets, wanted)];
  const sheets: NamedSheet[] = [];
  for (const { name, part } of chosen) {
    const room = sheets.reduce((left, { cells }) => left - cells, MAX_WORKBOOK_CELLS);
    const sheet = part && (await readWorksheet(part, workbook, room));
    if (sheet && (sheet.cells > 0 || wanted !== undefined)) sheets.push({ ...sheet, name });
  }
  if (sheets.length > 0) return sheets;
  const hidden = workbook.sheets.filter(({ hidden, part }) => hidden && part).map(({ name }) => name);
  throw dataError(
    hidden.length === 0
      ? 'it is empty. Export it again.'
      : `its visible sheets are empty. To read a hidden one (${quotedList(hidden)}), name it with ${formatAdvice('sheet', 'NAME')}.`,
  );
}

function named(sheets: readonly SheetEntry[], wanted: string): SheetEntry {
  const sheet = sheets.find(({ name }) => keyOf(name) === keyOf(wanted)) ?? sheets[Number(wanted) - 1];
  if (sheet?.part) return sheet;
  const fault = sheet
    ? `its sheet ${quote(sheet.name)} is a chart. It has cells in`
    : `it has no sheet ${quote(wanted)}, only`;
  const names = quotedList(sheets.filter(({ part }) => part).map(({ name }) => name));
  throw dataError(`${fault} ${names}. Correct ${formatAdvice('sheet', 'NAME')}.`);
}

function gridOf({ name, rows, unsaved }: NamedSheet): Grid {
  return {
    form: `xlsx, sheet ${quote(name)}`,
    unit: 'row',
    pointIsUsual: false,
    scan: (visit) => Promise.resolve().then(() => void rows.every((row) => visit(row))),
    faultIn(cell, below) {
      const line = unsaved.get(cell)?.find((own) => own > below);
      if (line === undefined) return undefined;
      const column = rows.find((row) => row.line === below)?.text(cell) ?? '';
      return dataError(
        `row ${line}, column ${column === '' ? cell + 1 : quote(column)} holds a formula whose result was not saved. Open the workbook in a spreadsheet program, have it recalculate, and save it.`,
      );
    },
  };
}

/** The sheets whose header has the most of the `expected` names. A sheet of notes on another's columns is not one. */
async function likeliest(sheets: readonly NamedSheet[], expected: ReadonlySet<string>): Promise<NamedSheet[]> {
  const candidates = await Promise.all(
    sheets.map(async (sheet) => {
      const rows: SampledRow[] = [];
      await sampleRows(gridOf(sheet), rows);
      const header = best(rows, (row) => [countMatches(row, expected)]);
      return { sheet, rows, header, matches: header ? countMatches(header, expected) : 0 };
    }),
  );
  const most = Math.max(...candidates.map(({ matches }) => matches));
  const tied = candidates.filter(({ matches }) => matches === most);
  const tables = tied.filter(({ rows, header }) => {
    const cell = header?.cells.findIndex((name) => expected.has(keyOf(name))) ?? -1;
    if (cell < 0) return true;
    const column = new Set(rows.map(({ cells }) => keyOf(cells[cell] ?? '')).filter((key) => key !== ''));
    const describes = tied.some(({ header: other }) => other !== header && countMatches(other!, column) > 1);
    return !describes && rows.some(({ line, cells }) => line > header!.line && cells[cell]);
  });
  return (tables.length > 0 ? tables : tied).map(({ sheet }) => sheet);
}
