import { counted, formatMeasure, quote, type Column } from '#core';
import { dataError } from '../bytes.js';
import type { Body } from './body.js';
import { BOUND, type ColumnReader } from './column-reader.js';
import { formatAdvice } from './format.js';
import { placeOf, type Grid } from './grid.js';
import { looksNumeric, type CellRef } from './numbers.js';

/** With this many values such as `46.4 mm`, a column is a measurement rather than a few named sizes. */
const MEASUREMENTS = 5;
const NEARLY_ALL = 0.8;
/** What stands in for a number: a laboratory's `<5`, or a spreadsheet's `#DIV/0!`. */
const STAND_IN = /^(?:[<>≤≥]=?\s*-?[\d.,]+|#[A-Z/0]+[!?])$/;
const NUMBER_WITH_UNIT = /^([-+(]?\p{Sc}?\s?-?)\d[\d.,'’\s]*([^\d]{0,12})$/u;

export function cellFault(grid: Grid, { line, column }: CellRef, fault: string): Error {
  return dataError(`${placeOf(grid, line, column)}: ${fault}`);
}

/** Why a column is neither plainly numbers nor plainly categories. `planned` is its type before any cell was read. */
export function columnFault(
  grid: Grid,
  reader: ColumnReader,
  planned: ColumnReader['plan']['type'],
): Error | undefined {
  if (planned === 'text' || reader.plan.code || reader.holdsDates) return undefined;
  const { words, numbers, firstHuge } = reader;
  const asCategories =
    planned === 'auto' ? ' If the values are categories, list the column under dataset.categorical.' : '';
  const texts = words.filter(({ text }) => !looksNumeric(text) || /^\p{L}+$/u.test(text));
  const stray = texts.find(({ text }) => planned === 'number' || !BOUND.test(text)) ?? texts[0];
  // A column that was read again as text may still be numbers, with one text such as "<5" in most rows.
  const names = texts.length < words.length ? texts.filter(({ text }) => !STAND_IN.test(text)) : texts;
  if (stray && (planned === 'number' || numbers > 0 || names.length <= words.length - texts.length)) {
    const advice = `Correct the cell, or delete its row if that holds units or a note. If it stands for an empty cell, say so with ${formatAdvice('missing', 'TEXT')}.`;
    return cellFault(grid, stray, `${quote(stray.text)} is not a number. ${advice}${asCategories}`);
  }
  const measured = withUsualUnit(words);
  if (measured) {
    const fault = `${quote(measured.text)} is a number with a unit, like the column's other values. Remove the unit from the cells.`;
    return cellFault(grid, measured, fault + asCategories);
  }
  const { firstPercentage, percentages, zeros } = reader;
  if (firstPercentage && percentages + zeros < numbers) {
    const fault = `${quote(firstPercentage.text)} is a percentage, but the column has ${counted(numbers - percentages - zeros, 'number')} without the sign, which may be fractions or percentages. Write them all one way.`;
    return cellFault(grid, firstPercentage, fault);
  }
  if (!firstHuge) return undefined;
  const advice = `Correct it, or have it read as an empty cell with ${formatAdvice('missing', 'TEXT')}.`;
  return cellFault(grid, firstHuge, `${quote(firstHuge.text)} is infinite, or too large to train on. ${advice}`);
}

/** A value with the unit that nearly all values have, if there is such a unit. */
function withUsualUnit(words: readonly CellRef[]): CellRef | undefined {
  const units = new Map<string, { first: CellRef; count: number }>();
  for (const word of words) {
    const parts = NUMBER_WITH_UNIT.exec(word.text)?.slice(1);
    const unit = parts
      ?.join('')
      .replace(/[-+()\s]/g, '')
      .toLowerCase();
    if (!unit) continue;
    const seen = units.get(unit) ?? { first: word, count: 0 };
    units.set(unit, { ...seen, count: seen.count + 1 });
  }
  return [...units.values()].find(({ count }) => count >= Math.max(MEASUREMENTS, NEARLY_ALL * words.length))?.first;
}

/** A model that learnt from 16.49 must not be given 16.49% as 0.1649. */
export function percentageFault(
  grid: Grid,
  { firstPercentage, numbers }: ColumnReader,
  agreed: Column | undefined,
  values: () => Float64Array,
): Error | undefined {
  if (!firstPercentage || agreed?.kind !== 'number' || Math.abs(agreed.mean) <= 1) return undefined;
  const own = values().reduce((sum, value) => sum + (value || 0), 0) / numbers;
  // On a scale of ratios, the model's mean is nearer to the numbers as they are written.
  if (own === 0 || Math.abs(agreed.mean / own) <= 10) return undefined;
  const fault = `${quote(firstPercentage.text)} is read as a fraction, but the model's mean of this column is ${formatMeasure(agreed.mean)}, so it seems to have learnt from numbers without the sign. Write them as the training files did.`;
  return cellFault(grid, firstPercentage, fault);
}

export function decimalFault(grid: Grid, { evidence, decimal }: Body): Error | undefined {
  const { conflict, witness, settled } = evidence;
  if (conflict) {
    const reason = witness
      ? `${quote(witness.text)} on ${placeOf(grid, witness.line, witness.column)} has a decimal ${settled!}. Write all numbers one way, or list a column of codes under dataset.categorical.`
      : `the decimal mark is set to ${settled!}. Correct the cell, or ${formatAdvice('decimal', settled === 'point' ? 'comma' : 'point')}.`;
    return cellFault(grid, conflict, `${quote(conflict.text)} does not fit the file's other numbers: ${reason}`);
  }
  const doubt = evidence.doubtfulComma ?? evidence.doubt;
  if (!doubt || decimal) return undefined;
  return cellFault(
    grid,
    doubt,
    `${quote(doubt.text)} may be a decimal or have a thousands separator, and no other number in the file says which. Name the decimal mark with ${formatAdvice('decimal', 'point', 'comma')}.`,
  );
}
