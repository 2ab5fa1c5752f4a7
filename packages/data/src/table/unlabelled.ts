import { counted, quote } from '#core';
import { classKeyOf } from '../names.js';
import type { Body } from './body.js';
import { doubtfulClass } from './column-kind.js';
import type { ColumnReader } from './column-reader.js';
import { cellFault } from './faults.js';
import { formatAdvice } from './format.js';
import { placeOf } from './grid.js';
import type { TableRequest } from './settings.js';
import type { Sheet } from './sheet.js';

/** Warns of the rows that were left out for lack of a label, and returns that as a note. Throws if they may be a whole class. */
export function accountForUnlabelled(
  { grid, format }: Sheet,
  { unlabelled, matrix }: Body,
  labels: ColumnReader,
  { purpose, path, log }: Pick<TableRequest, 'purpose' | 'path' | 'log'>,
): string[] {
  const first = labels.firstMissing;
  if (!first) return [];
  const doubtful = doubtfulClass(labels, format.missing);
  if (doubtful) {
    const { text } = doubtful;
    const fault = `${quote(text)} may be a class or stand for no label. If it is a class, list all of them under dataset.classes. If not, say so with ${formatAdvice('missing', text)}.`;
    throw cellFault(grid, doubtful, fault);
  }
  const rows = counted(unlabelled, 'row');
  const classes = new Set(labels.words.map(({ text }) => classKeyOf(text)));
  if (purpose === 'train' && classes.size === 1 && unlabelled >= matrix.rows) {
    const fault = `the row has no label, like ${rows} in all, and all others have ${quote(labels.words[0]!.text)}. If an empty cell stands for another class, write that class. If not, delete those rows.`;
    throw cellFault(grid, first, fault);
  }
  const note = `Left out ${rows} without a label, first on ${placeOf(grid, first.line)}${first.text && ` (${quote(first.text)})`}.`;
  log.warn(`${path}: ${note}`);
  return [note];
}
