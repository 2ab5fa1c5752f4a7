import { counted, SMALLEST_CELL, type NumberColumn } from '#core';
import { FEW_VALUES, isIdentifier } from '../../data/disclosure.js';
import { DEFAULT_MAX_CATEGORIES } from '../../data/limits.js';
import type { ColumnProfile } from '../../data/table/profile.js';

/** What one party can count on when a table is dealt to three, as init suggests, and chance is unkind. */
export const shareOf = (count: number): number => count / 5;

/** Whether the name's last word is one of these: "Patient ID", "patient_id" and "PatientId" all end in "id". */
function endsIn(name: string, words: RegExp): boolean {
  const parts = name.replace(/(\p{Ll})(\p{Lu})/gu, '$1 $2').match(/[\p{L}#]+/gu);
  return words.test(parts?.at(-1)?.toLowerCase() ?? '');
}

const CODE_WORDS = /^(id|sid|uid|uuid|guid|mrn|ssn|code|zip|zipcode|postcode)$/;
// These also name measurements, as in "body mass index".
const NUMBERING_WORDS = /^(no|nr|num|number|#|key|index|idx|row|serial)$/;

/** Why the column must not be a feature, if it must not. */
export function reasonToIgnore(column: ColumnProfile, rows: number): string | undefined {
  const { name, kind, distinct, missing, commonest, wholeNumbers, allDistinct, fault } = column;
  if (kind === 'empty') return 'it is empty';
  const identifies = isIdentifier({ values: distinct, rows: shareOf(rows - missing) });
  const varied = identifies || distinct > DEFAULT_MAX_CATEGORIES;
  const values = `${counted(distinct, 'distinct value')} in ${counted(rows, 'row')}`;
  const isCode = endsIn(name, CODE_WORDS) && (varied || allDistinct);
  const isNumbering = endsIn(name, NUMBERING_WORDS) && allDistinct && distinct > FEW_VALUES;
  if ((wholeNumbers || kind === 'category') && (isCode || isNumbering))
    return `it looks like an identifier, with ${values}`;
  if (kind === 'category' && identifies) return `it looks like an identifier or free text, with ${values}`;
  if (kind === 'category' && varied)
    return `a party names none of its ${distinct} values; to learn from it, list them under dataset.categories`;
  // A table that is itself smaller keeps its numbers, unscaled.
  const isRare = kind === 'category' ? commonest < SMALLEST_CELL : rows - missing < Math.min(rows, SMALLEST_CELL);
  if (!fault && isRare)
    return `fewer than ${SMALLEST_CELL} rows have ${kind === 'category' ? 'any one value of it' : 'it'}, so a party tells nothing of it`;
  return fault && `it cannot be read as it is (${fault})`;
}

/** Whether the column's numbers name things, as a site's or a diagnosis's code does. */
export function holdsCodes({ name, wholeNumbers, distinct }: ColumnProfile): boolean {
  return wholeNumbers && distinct > 2 && endsIn(name, CODE_WORDS);
}

/** Of all sets of n distinct whole numbers, only a run without gaps has the variance (n² - 1) / 12. */
export function countsRows(
  { wholeNumbers, allDistinct, distinct }: ColumnProfile,
  { deviation }: NumberColumn,
): boolean {
  const variance = (distinct ** 2 - 1) / 12;
  return wholeNumbers && allDistinct && distinct > 2 * FEW_VALUES && deviation ** 2 < variance * 1.001;
}
