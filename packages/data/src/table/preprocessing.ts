import type { DataSchema, Job, JsonObject } from '#core';
import { byName, isPlainNumber, keyOf } from '../names.js';
import { MISSING } from './column-reader.js';
import { Recode } from './recode.js';
import { tableSettings, type TableSettings } from './settings.js';

/** How a table's cells become the one matrix that an exported model takes. */
export function tablePreprocessing({ settings, schema }: { settings: TableSettings; schema: DataSchema }): JsonObject {
  let width = 0;
  const columns = schema.columns.map((column) => {
    const placed = { name: column.name, kind: column.kind, position: width };
    width += column.kind === 'number' ? 1 : column.categories.length;
    return column.kind === 'number' ? placed : { ...placed, categories: column.categories };
  });
  return {
    columns,
    rules: [
      'Names and cells match after trimming, Unicode NFKC, lower-casing, and making each run of spaces one.',
      'A number goes to its position unscaled. true is 1 and false is 0. A cell in missing_texts or missing_numbers is NaN.',
      "A category is a 1 at its column's position plus its index, and 0 at the column's other places. Any other cell is all 0.",
    ],
    ...numberSpelling(settings),
  };
}

/** The same for a model that takes each column by name. `inputs` are the file's names for them. */
export function columnPreprocessing(
  { settings, schema }: { settings: TableSettings; schema: DataSchema },
  inputs: readonly { readonly name: string; readonly wire: string }[],
): JsonObject {
  const known = byName(schema.columns);
  const recodes = new Recode(settings.recode);
  const columns = inputs.map(({ name, wire }) => {
    const column = known.get(keyOf(name));
    if (!column) return { name, input: wire, kind: 'date' };
    if (column.kind === 'number' && column.limitFlag) return { name, input: wire, kind: 'number_text' };
    const recode = recodes.spellingsOf(name);
    return {
      name,
      input: wire,
      kind: column.kind,
      ...(column.kind === 'category' && { categories: column.categories }),
      ...(recode && { recode }),
    };
  });
  return {
    columns,
    rules: [
      'Each column goes to its input, with one value for each row.',
      'A number is unscaled. true is 1 and false is 0. A cell in missing_texts or missing_numbers is NaN.',
      'A category is its text, in any case and with any spaces around it. Any other text counts as an empty cell.',
      'A number_text is the cell as text, such as 0.74, <0.01 or NA, with no thousands separator or percent sign.',
      'A date is the days since 1970-01-01 in UTC, with the time as a fraction, or NaN.',
      ...(settings.recode
        ? ["The model itself reads each spelling under a column's recode as the one that it maps to."]
        : []),
    ],
    ...numberSpelling(settings),
  };
}

/** What an exported graph that reads text must know of a table's `dataset`. */
export function spellingOf(dataset: Job['dataset']): {
  missing: string[];
  decimal: TableSettings['decimal'];
  recode: Recode;
} {
  const given = Object.fromEntries(Object.entries(dataset).filter(([key]) => key !== 'name'));
  const { missing = [], decimal, recode } = tableSettings.parse(given);
  return { missing: [...MISSING, ...missing], decimal, recode: new Recode(recode) };
}

function numberSpelling({ missing = [], decimal }: TableSettings): JsonObject {
  return {
    missing_texts: [...new Set([...MISSING, ...missing.map(keyOf)])],
    missing_numbers: missing.filter(isPlainNumber).map(Number),
    decimal: decimal ?? null,
  };
}
