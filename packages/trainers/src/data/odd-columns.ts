import { quote, type DataSchema, type Logger } from '#core';
import type { DataSource } from './dataset.js';
import { unguarded } from './guard.js';
import { byName, keyOf } from './names.js';
import { numberColumns } from './statistics.js';

const ODD_DEVIATIONS = 3;
/** Fewer cells say too little about a party's own spread. */
const ENOUGH_CELLS = 10;

/** Warns of each column that this party seems to write unlike the others, as in another unit. */
export async function warnOfOddColumns(data: DataSource, schema: DataSchema, log: Logger): Promise<void> {
  const source = unguarded(data);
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
    // No party gave sums of this column.
    if (mean === 0 && deviation === 1 && !schema.standardised) return;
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
