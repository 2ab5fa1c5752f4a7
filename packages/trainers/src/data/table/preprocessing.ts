import type { DataSchema, JsonObject } from '#core';
import { widthOf } from '../inputs.js';
import { isPlainNumber, keyOf } from '../names.js';
import { MISSING } from './column-reader.js';
import type { TableSettings } from './settings.js';

/** How a table's cells become the inputs of an exported model. */
export function tablePreprocessing({ settings, schema }: { settings: TableSettings; schema: DataSchema }): JsonObject {
  const { missing = [], decimal } = settings;
  let width = 0;
  const columns = schema.columns.map((column) => {
    const placed = { name: column.name, kind: column.kind, position: width };
    width += widthOf(column);
    return column.kind === 'number'
      ? { ...placed, ...(column.missingFlag && { missing_flag: placed.position + 1 }) }
      : { ...placed, categories: column.categories };
  });
  return {
    columns,
    rules: [
      'Names and cells match after trimming, Unicode NFKC, lower-casing, and making each run of spaces one.',
      'A number goes to its position unscaled. true is 1 and false is 0. A cell in missing_texts or missing_numbers is NaN.',
      "A category is a 1 at its column's position plus its index, and 0 at the column's other places. Any other cell is all 0.",
    ],
    missing_texts: [...new Set([...MISSING, ...missing.map(keyOf)])],
    missing_numbers: missing.filter(isPlainNumber).map(Number),
    decimal: decimal ?? null,
  };
}
