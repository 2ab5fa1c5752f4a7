import { open, stat } from 'node:fs/promises';
import { parquetMetadataAsync, parquetScan, parquetSchema } from 'hyparquet';
import type { AsyncBuffer, ParquetScan, SchemaTree } from 'hyparquet';
import { damaged } from '../bytes.js';
import { tidy } from '../names.js';
import { ValueRow, type Grid, type Visit } from './grid.js';
import { checkChunks, compressors } from './parquet-pages.js';

/** A row group is decoded in slices of about this many values, since one group may be the whole file. */
const SLICE_VALUES = 2 ** 21;
/** Each slice reads the group's bytes again. */
const MOST_SLICES = 16;

function explain(error: unknown): never {
  throw damaged('Parquet file', error);
}

export async function openParquet(path: string): Promise<Grid> {
  const { size } = await stat(path);
  return gridOf({ byteLength: size, slice: (start, end = size) => readRange(path, { start, end, size }) }).catch(
    explain,
  );
}

async function readRange(
  path: string,
  { start, end, size }: Record<'start' | 'end' | 'size', number>,
): Promise<ArrayBuffer> {
  if (!(start >= 0 && start < end && end <= size)) throw new Error('it points outside itself');
  const file = await open(path);
  try {
    const { buffer } = await file.read(new Uint8Array(end - start), 0, end - start, start);
    return buffer.buffer;
  } finally {
    await file.close();
  }
}

async function gridOf(file: AsyncBuffer): Promise<Grid> {
  const metadata = await parquetMetadataAsync(file);
  await checkChunks(file, metadata);
  const scan = await parquetScan({ file, metadata, compressors, useOffsetIndex: false });
  const fields = parquetSchema(metadata).children;
  return {
    form: 'Parquet',
    unit: 'row',
    names: fields.map(({ element }) => tidy(element.name)),
    pointIsUsual: true,
    scan: (visit, wanted = [...fields.keys()]) => scanRows({ scan, fields, wanted }, visit),
  };
}

interface Selection {
  readonly scan: ParquetScan;
  readonly fields: readonly SchemaTree[];
  readonly wanted: readonly number[];
}

async function scanRows({ scan, fields, wanted }: Selection, visit: Visit): Promise<void> {
  const values = new Array<unknown>(fields.length).fill(null);
  const sliceRows = SLICE_VALUES / Math.max(1, wanted.length);
  for (const range of scan.ranges) {
    const step = Math.ceil(Math.max(sliceRows, (range.rowEnd - range.rowStart) / MOST_SLICES));
    for (let rowStart = range.rowStart; rowStart < range.rowEnd; rowStart += step) {
      const rowEnd = Math.min(rowStart + step, range.rowEnd);
      const columns: ArrayLike<unknown>[] = [];
      for (const cell of wanted)
        columns.push(await readSlice(scan, fields[cell]!, { rowStart, rowEnd }).catch(explain));
      for (let row = rowStart; row < rowEnd; row++) {
        for (let i = 0; i < wanted.length; i++) values[wanted[i]!] = columns[i]![row - rowStart];
        if (!visit(new ValueRow(row + 1, values))) return;
      }
    }
  }
}

async function readSlice(
  scan: ParquetScan,
  { element }: SchemaTree,
  rows: { rowStart: number; rowEnd: number },
): Promise<ArrayLike<unknown>> {
  const values: ArrayLike<unknown> = await scan.readColumn({ column: element.name, ...rows });
  if (values.length !== rows.rowEnd - rows.rowStart) throw new Error(`rows are missing from ${element.name}`);
  if (element.type !== 'FLOAT') return values;
  return Array.from(values, (value) => (typeof value === 'number' ? asWritten(value) : value));
}

/** The float32 nearest to 46.4 is 46.40000153. This gives 46.4 back, as a CSV of the same table would. */
function asWritten(value: number): number {
  const scale = 10 ** (6 - Math.floor(Math.log10(Math.abs(value))));
  const short = Math.round(value * scale) / scale;
  return scale > 1 && Math.fround(short) === value ? short : value;
}
