import { dataError } from '../bytes.js';
import { keyOf } from '../names.js';
import type { Sheet } from './body.js';
import { MISSING, type ColumnReader } from './column-reader.js';
import { placeOf } from './grid.js';
import { looksNumeric } from './numbers.js';

/**
 * Column names go to the server, so a row of data must not pass for them: the first of a file without a header, or one
 * that a job picks by `header` and a guessed label. Such a row's cells are like those below them.
 */
export function checkNamesAreNoData(
  { grid, header, format }: Sheet,
  features: readonly ColumnReader[],
  label: ColumnReader | undefined,
): void {
  if (grid.names) return;
  const readers = label ? [...features, label] : features;
  const empty = new Set([...MISSING, ...(format.missing ?? []).map(keyOf)]);
  const couldBeNumber = (name: string): boolean => looksNumeric(keyOf(name)) || empty.has(keyOf(name));
  // Text above numbers is a name for sure. So are 0, 1, 2 and so on, which pandas writes.
  if (readers.some(({ numbers, plan }) => numbers > 0 && !couldBeNumber(plan.name))) return;
  if (features.every(({ plan }) => plan.name === String(plan.cell) || plan.name === String(plan.cell - 1))) return;
  const alike = readers.filter(
    ({ numbers, words, plan }) => numbers > 0 || words.some(({ text }) => keyOf(text) === keyOf(plan.name)),
  );
  // Numbers alone may be wavelengths or years, and one name may chance to be a value too, as "y" is among y and n.
  if (alike.length < 2 || !alike.some((reader) => reader === label || reader.numbers === 0)) return;
  throw dataError(
    `${placeOf(grid, header.line)} looks like a row of data, not like column names, which would be sent to the server. Add a header or, if those are the names, give --data-format header=${header.line}.`,
  );
}
