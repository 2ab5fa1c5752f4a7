// What the cells of a column say about its kind, where the job says nothing.
import { DEFAULT_MAX_CATEGORIES } from '../limits.js';
import { keyOf } from '../names.js';
import { OPEN_ENDED, type ColumnPlan, type ColumnReader } from './column-reader.js';
import type { CellRef } from './numbers.js';

/** Capitals that are answers rather than codes, so that `NA` among them is what R writes for no answer. */
const ANSWERS = /^(?:YES|NO|TRUE|FALSE|POS|NEG|MALE|LOW|MID|HIGH|GOOD|BAD|PASS|FAIL|ALIVE|DEAD)$/;

/** How to read a column again, if its cells have turned out to be of another kind than they were taken for. */
export function revisedPlan(reader: ColumnReader, values: () => Float64Array): ColumnPlan | undefined {
  const { plan, numbers, booleans, texts, words, firstPadded, below, above } = reader;
  if (plan.type !== 'auto' || numbers === 0) return undefined;
  const openEnded = words.find(({ text }) => OPEN_ENDED.test(keyOf(text)));
  const code = firstPadded ?? (openEnded && isShortCount(values()) ? openEnded : undefined);
  // Such as grades `A`, `B`, `C` and `0`, or `true`, `false` and `unknown`.
  const bounds = below.length + above.length;
  const isText = texts > 0 && (texts + bounds > numbers - bounds || booleans === numbers);
  // Such as `<65` and `≥65`.
  const isBands = bounds === numbers && below.length > 0 && above.length > 0;
  if (code || isText || isBands) return { ...plan, type: 'text', code };
  return openEnded && { ...plan, type: 'number' };
}

/** Ages up to `90+` are too many for categories, so there it is a bound. */
function isShortCount(values: Float64Array): boolean {
  const distinct = new Set(values);
  distinct.delete(NaN);
  return distinct.size < DEFAULT_MAX_CATEGORIES && [...distinct].every(Number.isInteger);
}

/** A label that was read as empty but may be a class, and of which the job says nothing: `NA` beside `EU`, or sodium's `Na`. */
export function doubtfulClass(reader: ColumnReader, missing: readonly string[] = []): CellRef | undefined {
  const isCode = ({ text }: CellRef) => /^[A-Z]{2,5}$/.test(text) && !ANSWERS.test(text);
  const amongCodes = reader.words.filter(isCode).length > reader.words.length / 2;
  return undeclaredBlanks(reader, missing).find(({ text }) => /^Nan?$/.test(text) || (text === 'NA' && amongCodes));
}

/** The same for a category. Where some cells are truly empty, `NA` may well mean something else. */
export function doubtfulBlank(reader: ColumnReader, missing: readonly string[] = []): CellRef | undefined {
  const besideEmpty = reader.blanks.has('') ? undeclaredBlanks(reader, missing) : [];
  return doubtfulClass(reader, missing) ?? besideEmpty.find(({ text }) => text === 'NA');
}

function undeclaredBlanks({ plan, words, numbers, blanks }: ColumnReader, missing: readonly string[]): CellRef[] {
  if (plan.known || words.length === 0 || numbers > 0) return [];
  const declared = new Set(missing.map(keyOf));
  return [...blanks].flatMap(([key, cell]) => (declared.has(key) ? [] : [cell]));
}
