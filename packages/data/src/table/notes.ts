// What a table's owner is told of how it was read.
import { counted, quote } from '#core';
import { describePart, partName } from '../date-parts.js';
import { flagged } from '../inputs.js';
import { notAmong, quotedList } from '../names.js';
import type { Body } from './body.js';
import { doubtfulBlank } from './column-kind.js';
import type { ColumnReader } from './column-reader.js';
import { formatAdvice } from './format.js';
import { placeOf } from './grid.js';
import { looksNumeric, type CellRef } from './numbers.js';
import type { Roles } from './roles.js';
import type { TableRequest } from './settings.js';
import type { Sheet } from './sheet.js';

export function headerNote({ grid, header }: Sheet): string {
  const { line, titles, absent, rowNames } = header;
  const below = titles > 0 ? `, below ${counted(titles, `${grid.unit} of titles`, `${grid.unit}s of titles`)}` : '';
  if (absent) {
    return `There is no header, so columns are named by position from 1. The rows start on ${placeOf(grid, line + 1)}${below}.`;
  }
  const short = rowNames ? ' It is a cell short, so the first column is taken for row names, as R writes them.' : '';
  return `The header is on ${placeOf(grid, line)}${below}.${short}`;
}

export function notesOn(sheet: Sheet, { decimal }: Body, { id, weight, group, unused, dateParts }: Roles): string[] {
  const { grid, header } = sheet;
  const ignored = unused.map((cell) => header.names[cell]!).filter((name) => name !== '');
  return [
    `Read as ${grid.form}${decimal ? `; numbers have a decimal ${decimal}` : ''}.`,
    !grid.names && headerNote(sheet),
    id !== undefined && `The id is ${header.names[id] ? quote(header.names[id]) : 'the nameless first column'}.`,
    weight && `Rows are weighted by ${quote(weight.name)}.`,
    group !== undefined && `Rows are grouped by ${quote(header.names[group]!)}, which stays at this party.`,
    ...dateParts.map((part) => `${quote(partName(part))} is ${describePart(part)}.`),
    ignored.length > 0 && `Not used: ${quotedList(ignored)}.`,
  ].filter((note) => typeof note === 'string');
}

/** Logs what was left out of the features or could be read another way, and returns the notes among that. */
export function reportOn(
  { grid, format }: Sheet,
  { readers }: Body,
  features: number,
  request: TableRequest,
): string[] {
  const { path, log, schema } = request;
  const cited = ({ text, line }: CellRef) => `${quote(text)} on ${placeOf(grid, line)}`;
  const notes = [];
  for (const reader of readers.slice(0, features)) {
    const { name, code } = reader.plan;
    if (reader.firstPercentage) notes.push(`The percentages in ${quote(name)} are read as fractions: 50% is 0.5.`);
    if (reader.firstBound) {
      const note = boundNote(reader, cited(reader.firstBound), request);
      log.info(`${path}: ${note}`);
      notes.push(note);
    }
    if (reader.holdsDates) {
      const note = `The dates in ${quote(name)} are left out.${schema ? '' : ' To learn from them, say how under dataset.dates.'}`;
      if (!schema) log.info(`${path}: ${note}`);
      notes.push(note);
      continue;
    }
    if (schema) continue;
    if (code) {
      const orNumbers = reader.words.every(({ text }) => looksNumeric(text))
        ? ' If it holds quantities, list it under dataset.numeric.'
        : '';
      log.info(
        `${path}: the column ${quote(name)} is read as categories, as ${cited(code)} is no plain quantity. List it under dataset.categorical, so that every party reads it so.${orNumbers}`,
      );
    }
    const blank = doubtfulBlank(reader, format.missing);
    if (blank) {
      log.warn(
        `${path}: in the column ${quote(name)}, ${cited(blank)} is read as an empty cell, but may be a category. If it is one, list it with the others under dataset.categories. If not, say so with ${formatAdvice('missing', blank.text)}.`,
      );
    }
  }
  return notes;
}

function boundNote(
  { plan: { name }, below, above }: ColumnReader,
  first: string,
  { schema, settings }: TableRequest,
): string {
  const flags = schema ? flagged(schema, 'limitFlag') : settings.limit_flags;
  const flag = !flags
    ? 'A flag marks them if some party has enough to tell of them, or if dataset.limit_flags lists the column'
    : notAmong([name], flags).length === 0
      ? 'A flag marks them'
      : 'The model has no flag for them, which dataset.limit_flags gives';
  return `The bound is taken for the number in ${counted(below.length + above.length, 'cell')} of ${quote(name)}, such as ${first}. ${flag}.`;
}
