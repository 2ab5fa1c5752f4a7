import { counted, quote, type DataSchema, type Logger, type Tensor } from '#core';
import { dataError } from '../bytes.js';
import type { Dataset, Rows } from '../dataset.js';
import { unknownClass } from '../disclosure.js';
import { gather, gatherRows } from '../gather.js';
import { byName, classKeyOf, keyOf, notAmong, positionsByKey, quotedList } from '../names.js';
import { numberColumns } from '../statistics.js';
import type { RawColumn, RawTable } from './read-table.js';

/** The table's own column for each of the schema's. */
export function columnFinder(table: RawTable): (column: DataSchema['columns'][number]) => RawColumn {
  const own = byName(table.features);
  return ({ name, kind }) => {
    const column = own.get(keyOf(name));
    if (column?.kind === kind || column?.kind === 'empty') return column;
    throw dataError(`the model needs a ${kind} column ${quote(name)}. Add or correct it.`);
  };
}

export function encodeTable(table: RawTable, schema: DataSchema, log: Logger): Dataset {
  const { matrix, weight } = table;
  const readInputs = inputReader(schema, encodeNumbers(table, schema), encodeCategories(table, schema, log));
  const y = encodeLabels(table, schema);
  const weights: Rows['weights'] = weight && {
    dtype: 'float32',
    shape: [matrix.rows],
    data: Float32Array.from(matrix.column(weight.slot)),
  };
  return {
    rows: matrix.rows,
    read: (positions) => ({
      x: { dtype: 'float32', shape: [positions.length, ...schema.rowShape], data: readInputs(positions) },
      y: y && gatherRows(y, positions),
      weights: weights && gatherRows(weights, positions),
    }),
  };
}

/** The number columns, filled and scaled, row by row. */
function encodeNumbers(table: RawTable, schema: DataSchema): Float32Array {
  const columns = numberColumns(schema);
  const slots = Int32Array.from(columns.map(columnFinder(table)), ({ slot }) => slot);
  const means = Float64Array.from(columns, ({ mean }) => mean);
  const shifts = schema.standardised ? means : new Float64Array(columns.length);
  const scales = Float64Array.from(columns, ({ deviation }) => (schema.standardised ? deviation : 1));
  const numbers = new Float32Array(table.matrix.rows * slots.length);
  table.matrix.forEachRow((block, at, row) => {
    for (let i = 0, to = row * slots.length; i < slots.length; i++) {
      const value = block[at + slots[i]!]!;
      numbers[to + i] = ((Number.isNaN(value) ? means[i]! : value) - shifts[i]!) / scales[i]!;
    }
  });
  return numbers;
}

/** For each category column, each row's position among its categories, or -1. */
function encodeCategories(table: RawTable, schema: DataSchema, log: Logger): Int32Array[] {
  const find = columnFinder(table);
  return schema.columns.flatMap((column) => {
    if (column.kind !== 'category') return [];
    const own = find(column);
    const tally = own.vocabulary?.tally ?? new Map<string, number>();
    const unseen = notAmong([...tally.keys()], column.categories);
    if (unseen.length > 0) {
      const rows = unseen.reduce((sum, value) => sum + tally.get(value)!, 0);
      log.warn(
        `The column ${quote(own.name)} has ${counted(unseen.length, 'unseen category', 'unseen categories')} in ${counted(rows, 'row')}: ${quotedList(unseen)}. The model takes those cells as empty.`,
      );
    }
    return [positionsOf(table, own, positionsByKey(column.categories, keyOf))];
  });
}

function positionsOf({ matrix }: RawTable, column: RawColumn, byKey: ReadonlyMap<string, number>): Int32Array {
  const ofWord = column.vocabulary?.positionsIn(byKey);
  const positions = new Int32Array(matrix.rows);
  matrix.forEachRow((block, at, row) => {
    const code = block[at + column.slot]!;
    positions[row] = code >= 0 ? ofWord![code]! : -1;
  });
  return positions;
}

function encodeLabels(table: RawTable, schema: DataSchema): Tensor<'int32' | 'float32'> | undefined {
  const { label, matrix } = table;
  if (!label) return undefined;
  const shape = [matrix.rows, ...schema.labelShape];
  if (!label.vocabulary) return { dtype: 'float32', shape, data: Float32Array.from(matrix.column(label.slot)) };
  const [unknown] = notAmong([...label.vocabulary.tally.keys()], schema.classes, classKeyOf);
  if (unknown !== undefined) throw dataError(unknownClass(unknown, schema.classes));
  return { dtype: 'int32', shape, data: positionsOf(table, label, positionsByKey(schema.classes, classKeyOf)) };
}

/** Categories become one-hot only as they are read, so that a column of many takes no more memory than one of few. */
function inputReader(
  schema: DataSchema,
  numbers: Float32Array,
  categories: readonly Int32Array[],
): (positions: Uint32Array) => Float32Array {
  const starts = { number: [] as number[], category: [] as number[] };
  let width = 0;
  for (const column of schema.columns) {
    starts[column.kind].push(width);
    width += column.kind === 'number' ? 1 : column.categories.length;
  }
  if (categories.length === 0) return (positions) => gather(numbers, width, positions);
  const [numberAt, categoryAt] = [Int32Array.from(starts.number), Int32Array.from(starts.category)];
  return (positions) => {
    const inputs = new Float32Array(positions.length * width);
    for (let i = 0, to = 0; i < positions.length; i++, to += width) {
      const row = positions[i]!;
      for (let k = 0, from = row * numberAt.length; k < numberAt.length; k++)
        inputs[to + numberAt[k]!] = numbers[from + k]!;
      for (let k = 0; k < categoryAt.length; k++) {
        const category = categories[k]![row]!;
        if (category >= 0) inputs[to + categoryAt[k]! + category] = 1;
      }
    }
    return inputs;
  };
}
