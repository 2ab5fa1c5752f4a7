import type { DataSchema } from '#core';
import { People, type Census, type Tally } from './census.js';
import type { DataSource } from './dataset.js';
import { groupSizes } from './groups.js';
import { positionsFrom } from './positions.js';
import { unscaledColumns } from './statistics.js';

const ROWS_AT_ONCE = 64;

/**
 * What can be counted from outside a data set that has no `census`. Its categories cannot, so none is named. Its classes
 * may cost a pass over the data, so they are counted only if `countsClasses`.
 */
export async function outsideCensus(source: DataSource, countsClasses: boolean): Promise<Census> {
  const { columns, classes } = source.description;
  const filled = new People(source.rows, source.groups?.()).count();
  return {
    columns: columns.map(() => ({ filled })),
    classes: countsClasses && classes.length > 0 ? await countClasses(source) : undefined,
  };
}

async function countClasses(source: DataSource): Promise<Tally> {
  const groups = source.groups?.();
  const stated = source.summary?.().classCounts;
  if (stated && !groups) return stated;
  const { description } = source;
  const columns = unscaledColumns(description);
  const inputs = columns.reduce((sum, column) => sum + (column.kind === 'number' ? 1 : column.categories.length), 0);
  const rowShape = description.rowShape.length > 0 ? description.rowShape : [inputs];
  const schema: DataSchema = { ...description, task: 'multi', standardised: false, columns, rowShape };
  const data = await source.encode(schema);
  const people = description.classes.map(() => new Set<number>());
  for (let start = 0; start < data.rows; start += ROWS_AT_ONCE) {
    const rows = positionsFrom(start, Math.min(data.rows, start + ROWS_AT_ONCE));
    const labels = (await data.read(rows)).y?.data ?? [];
    labels.forEach((label, i) => {
      const row = rows[Math.floor((i * rows.length) / labels.length)]!;
      people[label]?.add(groups?.[row] ?? row);
    });
  }
  return new Map(description.classes.map((name, i) => [name, people[i]!.size]));
}

/** The fewest people that this many filled cells can belong to, with one cell a row. */
export function fewestPeople(source: DataSource, cells: number, positions?: Uint32Array): number {
  const groups = source.groups?.();
  let rows = Math.min(cells, positions?.length ?? source.rows);
  if (!groups) return rows;
  const sizes = groupSizes(positions?.map((row) => groups[row]!) ?? groups).sort();
  let people = 0;
  while (rows > 0) rows -= sizes[sizes.length - ++people]!;
  return people;
}
