// Turns a table's dates into the features that the job asks for.
import { quote, type DatePart } from '#core';
import { CALENDAR, fixedStart, partName } from '../date-parts.js';
import {
  calendarOf,
  daysOf,
  orderOfFormat,
  orderShownBy,
  writtenDate,
  type DateOrder,
  type WrittenDate,
} from '../dates.js';
import { keyOf } from '../names.js';
import type { Body } from './body.js';
import type { ColumnReader, Word } from './column-reader.js';
import { cellFault } from './faults.js';
import { formatAdvice } from './format.js';
import { placeOf } from './grid.js';
import type { RawColumn } from './raw-table.js';
import type { Sheet } from './sheet.js';
import { countEmpty, type Matrix } from './storage.js';
import { Vocabulary } from './vocabulary.js';

interface DateCell {
  readonly cell: Word;
  readonly date: WrittenDate;
}

/** Writes the parts into the matrix's spare slots. `readers` have read the dates as text. */
export function fillDateParts(
  sheet: Sheet,
  body: Body,
  readers: readonly ColumnReader[],
  parts: readonly DatePart[],
): void {
  const written = readers.map(({ words }) => words.map((cell) => dateIn(sheet, cell)));
  const order = orderOf(sheet, written.flat());
  const days = new Map(
    readers.map((reader, i) => {
      const ofWord = written[i]!.map(({ date }) => daysOf(date, order));
      const words = body.matrix.column(body.readers.indexOf(reader));
      return [keyOf(reader.plan.name), words.map((word) => ofWord[word] ?? NaN)];
    }),
  );
  parts.forEach((made, i) => {
    const { column, part, since = '' } = made;
    const [own, starts, start] = [days.get(keyOf(column))!, days.get(keyOf(since)), fixedStart(made)];
    body.matrix.forEachRow((block, at, row) => {
      block[at + body.readers.length + i] =
        part === 'days' ? own[row]! - (start ?? starts![row]!) : calendarOf(own[row]!)[part];
    });
  });
}

export function datePartColumn(fromDate: DatePart, matrix: Matrix, slot: number): RawColumn {
  const [name, values] = [partName(fromDate), matrix.column(slot)];
  const missing = countEmpty(values);
  const words = CALENDAR[fromDate.part]?.map((text) => ({ text }));
  const kind = missing === matrix.rows ? 'empty' : words ? 'category' : 'number';
  return { name, slot, kind, missing, fromDate, vocabulary: words && new Vocabulary(words, values, { key: keyOf }) };
}

function dateIn({ grid }: Sheet, cell: Word): DateCell {
  const date = writtenDate(cell.text);
  if (date && !date.short && !Number.isNaN(date.time)) return { cell, date };
  const fault = !date
    ? `is not a date. Write it as YYYY-MM-DD or, if it stands for an empty cell, say so with ${formatAdvice('missing', 'TEXT')}`
    : date.short
      ? 'does not say its century. Save the years with four digits'
      : 'names a time zone, which can stand for several. Write its offset, such as +01:00, or leave it out';
  throw cellFault(grid, cell, `${quote(cell.text)} ${fault}.`);
}

/** One order holds for the whole file. */
function orderOf({ grid, format }: Sheet, cells: readonly DateCell[]): DateOrder {
  const open = cells.filter(({ date }) => date.open && date.day !== date.month);
  const declared = format.date_format === undefined ? undefined : orderOfFormat(format.date_format);
  const witness = declared ? undefined : open.find(({ date }) => orderShownBy(date));
  const order = declared ?? (witness && orderShownBy(witness.date));
  const advice = formatAdvice('date_format', 'DD/MM/YYYY', 'MM/DD/YYYY');
  if (!order) {
    if (!open[0]) return 'day first';
    const { cell } = open[0];
    const fault = `${quote(cell.text)} may have its day or its month first, and no other date in the file says which. Give the format with ${advice}.`;
    throw cellFault(grid, cell, fault);
  }
  const { cell } = open.find(({ date }) => (orderShownBy(date) ?? order) !== order) ?? {};
  if (!cell) return order;
  const reason = witness
    ? `${quote(witness.cell.text)} on ${placeOf(grid, witness.cell.line)} has. Write all dates one way`
    : `date_format says. Correct the cell, or ${advice}`;
  throw cellFault(grid, cell, `${quote(cell.text)} cannot have its ${order}, as ${reason}.`);
}
