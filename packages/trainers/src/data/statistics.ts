import { EntenteError, quote, type DataSchema, type Logger, type NumberColumn } from '#core';
import type { DataSource } from './dataset.js';
import { byName, keyOf } from './names.js';

/** A spread this small beside the mean is the mean's own rounding. */
const ROUNDING = 8 * Number.EPSILON;
const ODD_DEVIATIONS = 3;
/** Fewer cells say too little about a party's own spread. */
const ENOUGH_CELLS = 10;

export function numberColumns(schema: DataSchema): NumberColumn[] {
  return schema.columns.filter((column) => column.kind === 'number');
}

/** Adds up what `DataSource.moments` returns, with Neumaier's compensation for rounding. */
export class Moments {
  readonly #means: Float64Array;
  readonly #squared: boolean;
  readonly #counts: Float64Array;
  readonly #sums: Float64Array;
  readonly #lost: Float64Array;

  constructor(schema: DataSchema, power: 1 | 2) {
    this.#means = Float64Array.from(numberColumns(schema), ({ mean }) => mean);
    this.#squared = power === 2;
    this.#counts = new Float64Array(this.#means.length);
    this.#sums = new Float64Array(this.#means.length);
    this.#lost = new Float64Array(this.#means.length);
  }

  /** `column` counts the number columns only. NaN is an empty cell. */
  add(column: number, value: number, times = 1): void {
    if (Number.isNaN(value)) return;
    const centred = value - this.#means[column]!;
    const term = times * (this.#squared ? centred * centred : centred);
    const before = this.#sums[column]!;
    const after = before + term;
    const share = after - before;
    this.#lost[column]! += before - (after - share) + (term - share);
    this.#sums[column] = after;
    this.#counts[column]! += times;
  }

  result(): Float64Array {
    return Float64Array.from([...this.#counts].flatMap((count, i) => [count, this.#sums[i]! + this.#lost[i]!]));
  }
}

function withAverages(
  schema: DataSchema,
  summed: Float64Array,
  update: (column: NumberColumn, average: number) => NumberColumn,
): DataSchema {
  if (summed.length !== 2 * numberColumns(schema).length || !summed.every(Number.isFinite)) {
    throw new EntenteError('protocol', "The parties' sums do not fit the agreed columns.");
  }
  let next = 0;
  const columns = schema.columns.map((column) => {
    if (column.kind !== 'number') return column;
    const [count, sum] = [summed[next++]!, summed[next++]!];
    return update(column, count > 0 ? sum / count : 0);
  });
  return { ...schema, columns };
}

/** `summed` is the parties' `moments(schema, 1)`, added up. */
export function withMeans(schema: DataSchema, summed: Float64Array): DataSchema {
  return withAverages(schema, summed, (column, offset) => ({ ...column, mean: column.mean + offset }));
}

/** `summed` is the parties' `moments(schema, 2)`, added up, for a schema that has its means. */
export function withDeviations(schema: DataSchema, summed: Float64Array): DataSchema {
  return withAverages(schema, summed, (column, variance) => {
    const deviation = Math.sqrt(variance);
    return { ...column, deviation: deviation > ROUNDING * Math.abs(column.mean) ? deviation : 1 };
  });
}

/** Warns of each column that this party seems to write unlike the others, as in another unit. */
export async function warnOfOddColumns(source: DataSource, schema: DataSchema, log: Logger): Promise<void> {
  warnOfFloatCodes(source, schema, log);
  await warnOfFarMeans(source, schema, log);
}

/** pandas writes the code 1 as 1.0 once its column has a gap, and as text the two stay apart. */
function warnOfFloatCodes({ description }: DataSource, schema: DataSchema, log: Logger): void {
  const agreed = byName(schema.columns);
  for (const { name, categories } of description.columns) {
    const column = agreed.get(keyOf(name));
    const all = new Set(column?.kind === 'category' ? column.categories : []);
    const code = categories.find((text) => /^\d+[.,]0$/.test(text) && all.has(text.slice(0, -2)));
    if (code === undefined) continue;
    log.warn(
      `The column ${quote(name)} has ${quote(code)} here, which is another category than ${quote(code.slice(0, -2))}. If they mean the same, write them alike.`,
    );
  }
}

async function warnOfFarMeans(source: DataSource, schema: DataSchema, log: Logger): Promise<void> {
  const sums = await source.moments(schema, 1);
  const squares = await source.moments(schema, 2);
  const rounded = (value: number) => Number(value.toPrecision(4));
  numberColumns(schema).forEach(({ name, mean, deviation }, i) => {
    const count = sums[2 * i]!;
    const offset = sums[2 * i + 1]! / count;
    // A party in another unit widens the federation's spread enough to hide in it, so its own spread counts too.
    const own = Math.sqrt(squares[2 * i + 1]! / count - offset ** 2);
    const varies = count >= ENOUGH_CELLS && own > 1e-7 * Math.abs(offset);
    if (Math.abs(offset) > ODD_DEVIATIONS * (varies ? Math.min(own, deviation) : deviation)) {
      log.warn(
        `The column ${quote(name)} has a mean of ${rounded(mean + offset)} here, far from the federation's ${rounded(mean)}. Check that all parties use the same unit.`,
      );
    }
  });
}
