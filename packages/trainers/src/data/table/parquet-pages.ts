import { crc32 } from 'node:zlib';
import type { AsyncBuffer, ColumnMetaData, FileMetaData } from 'hyparquet';
import { deserializeTCompactProtocol } from 'hyparquet/src/thrift.js';
import { z } from 'zod';
import { MAX_VALUES } from '../limits.js';

const DICTIONARY_PAGE = 2;
const count = z.int().min(0);
const counted = z.object({ field_1: count }).optional();

/** Parquet's PageHeader, by Thrift's field numbers. */
const pageHeader = z
  .object({
    field_1: count,
    field_2: count,
    field_3: count,
    field_4: z.int().optional(),
    field_5: counted,
    field_7: counted,
    field_8: counted,
  })
  .transform((header) => ({
    isDictionary: header.field_1 === DICTIONARY_PAGE,
    unpackedBytes: header.field_2,
    bytes: header.field_3,
    checksum: header.field_4,
    values: (header.field_5 ?? header.field_7 ?? header.field_8)?.field_1 ?? 0,
  }));

/**
 * The library allocates whatever a page's header asks for and checks no checksum. So this first checks that the
 * pages add up to what the footer says.
 */
export async function checkChunks(file: AsyncBuffer, metadata: FileMetaData): Promise<void> {
  const rows = metadata.row_groups.reduce((sum, group) => sum + group.num_rows, 0n);
  if (rows !== metadata.num_rows || rows > MAX_VALUES) throw new Error('its row counts disagree');
  for (const group of metadata.row_groups) {
    for (const { meta_data: chunk } of group.columns) {
      if (!chunk || chunk.num_values < group.num_rows) throw new Error('a column is too short');
      if (group.num_rows === 0n) continue;
      // Some writers give 0 for no dictionary.
      const start = Number(chunk.dictionary_page_offset ?? 0) || Number(chunk.data_page_offset);
      checkPages(await file.slice(start, start + Number(chunk.total_compressed_size)), chunk);
    }
  }
}

function checkPages(bytes: ArrayBuffer, chunk: ColumnMetaData): void {
  const reader = { view: new DataView(bytes), offset: 0 };
  const fault = new Error(`a page of ${chunk.path_in_schema.join('.')} is wrong`);
  let values = 0;
  while (values < chunk.num_values) {
    const page = pageHeader.safeParse(deserializeTCompactProtocol(reader)).data;
    if (!page || page.unpackedBytes > chunk.total_uncompressed_size) throw fault;
    if (page.isDictionary && page.values > 8 * page.unpackedBytes) throw fault;
    const content = new Uint8Array(bytes, reader.offset, page.bytes);
    if (page.checksum !== undefined && page.checksum >>> 0 !== crc32(content)) throw fault;
    reader.offset += page.bytes;
    if (!page.isDictionary) values += page.values;
  }
  if (values > chunk.num_values) throw fault;
}
