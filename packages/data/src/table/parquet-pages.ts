// hyparquet trusts every length that it reads, and checks no checksum: one wrong byte can make it allocate gigabytes
// or loop for minutes. So each page's lengths are checked here before it is decoded.
import { brotliDecompressSync, crc32, gunzipSync } from 'node:zlib';
import type { AsyncBuffer, ColumnMetaData, Compressors, FileMetaData, SchemaTree } from 'hyparquet';
import { compressors as codecs } from 'hyparquet-compressors';
import { decompressPage } from 'hyparquet/src/datapage.js';
import { getMaxDefinitionLevel, getMaxRepetitionLevel, getSchemaPath } from 'hyparquet/src/schema.js';
import { deserializeTCompactProtocol, readVarInt } from 'hyparquet/src/thrift.js';
import { z } from 'zod';
import { MAX_VALUES } from '../limits.js';

// The numbers of Parquet's page types, encodings and Thrift fields are those of parquet.thrift.
const count = z.int().min(0);
const content = z.discriminatedUnion('field_1', [
  z
    .object({ field_1: z.literal(0), field_5: z.object({ field_1: count, field_2: count }) })
    .transform(({ field_5: own }) => ({ type: 'data' as const, values: own.field_1, encoding: own.field_2 })),
  z
    .object({ field_1: z.literal(2), field_7: z.object({ field_1: count }) })
    .transform(({ field_7: own }) => ({ type: 'dictionary' as const, values: own.field_1 })),
  z
    .object({
      field_1: z.literal(3),
      field_8: z.object({
        field_1: count,
        field_2: count,
        field_4: count,
        field_5: count,
        field_6: count,
        field_7: z.boolean().default(true),
      }),
    })
    .transform(({ field_8: own }) => ({
      type: 'data v2' as const,
      values: own.field_1,
      encoding: own.field_4,
      levelBytes: [own.field_6, own.field_5] as const,
      compressed: own.field_7,
    })),
]);
const sizes = z
  .object({ field_2: count, field_3: count, field_4: z.int().optional() })
  .transform((header) => ({ unpackedBytes: header.field_2, bytes: header.field_3, checksum: header.field_4 }));

type Page = z.output<typeof content> & z.output<typeof sizes>;

const [PLAIN_DICTIONARY, RLE, RLE_DICTIONARY] = [2, 3, 8];
/** Writers pad a page's last run. */
const PADDING = 2 ** 16;

export const compressors: Compressors = {
  ...codecs,
  // Node's own codecs are faster, and stop at the stated length.
  GZIP: (input, length) => new Uint8Array(gunzipSync(input, { maxOutputLength: length + 1 })),
  BROTLI: (input, length) => new Uint8Array(brotliDecompressSync(input, { maxOutputLength: length + 1 })),
  // The library's LZ4 fails on an empty page, such as the dictionary of a column without values.
  LZ4_RAW: (input, length) => (length === 0 ? new Uint8Array(0) : codecs.LZ4_RAW!(input, length)),
};

function check(condition: unknown): asserts condition {
  if (!condition) throw new Error('its lengths do not add up');
}

/** Checks that every page of the file holds what its header and the footer say. */
export async function checkChunks(file: AsyncBuffer, metadata: FileMetaData): Promise<void> {
  const rows = metadata.row_groups.reduce((sum, group) => sum + group.num_rows, 0n);
  check(rows === metadata.num_rows && rows <= MAX_VALUES);
  for (const group of metadata.row_groups.filter(({ num_rows }) => num_rows !== 0n)) {
    for (const { meta_data: chunk } of group.columns) {
      check(chunk && chunk.num_values >= group.num_rows);
      // Some writers give 0 for no dictionary.
      const start = Number(chunk.dictionary_page_offset ?? 0) || Number(chunk.data_page_offset);
      const bytes = await file.slice(start, start + Number(chunk.total_compressed_size));
      checkPages(bytes, { chunk, path: getSchemaPath(metadata.schema, chunk.path_in_schema) });
    }
  }
}

interface Column {
  readonly chunk: ColumnMetaData;
  readonly path: SchemaTree[];
}

function checkPages(bytes: ArrayBuffer, column: Column): void {
  const { chunk } = column;
  const reader = { view: new DataView(bytes), offset: 0 };
  for (let left = Number(chunk.num_values); left > 0;) {
    const header = deserializeTCompactProtocol(reader);
    const [own, shared] = [content.safeParse(header).data, sizes.safeParse(header).data];
    check(own && shared && shared.unpackedBytes <= chunk.total_uncompressed_size);
    const page = { ...own, ...shared };
    const packed = new Uint8Array(bytes, reader.offset, page.bytes);
    reader.offset += page.bytes;
    if (page.checksum !== undefined && page.checksum >>> 0 !== crc32(packed)) throw new Error('wrong checksum');
    check(page.values <= (page.type === 'dictionary' ? 8 * page.unpackedBytes : left));
    if (page.type === 'dictionary') continue;
    checkDataPage(packed, page, column);
    left -= page.values;
  }
}

function checkDataPage(packed: Uint8Array, page: Exclude<Page, { type: 'dictionary' }>, { chunk, path }: Column): void {
  const unpack = (bytes: Uint8Array, length: number) => decompressPage(bytes, length, chunk.codec, compressors);
  let rest = page.type === 'data' ? unpack(packed, page.unpackedBytes) : packed;
  [getMaxRepetitionLevel(path), getMaxDefinitionLevel(path)].forEach((highest, i) => {
    // The first version of data pages puts each list of levels after its length.
    const prefixed = page.type === 'data' && highest > 0;
    const length = page.type === 'data v2' ? page.levelBytes[i]! : prefixed ? 4 + viewOf(rest).getUint32(0, true) : 0;
    if (highest > 0) checkRuns(rest.subarray(prefixed ? 4 : 0), 32 - Math.clz32(highest), page.values);
    rest = rest.subarray(length);
  });
  if (![PLAIN_DICTIONARY, RLE, RLE_DICTIONARY].includes(page.encoding) || rest.length === 0) return;
  if (page.type === 'data v2' && page.compressed)
    rest = unpack(rest, page.unpackedBytes - (packed.length - rest.length));
  if (chunk.type === 'BOOLEAN') checkRuns(rest.subarray(4), 1, page.values);
  else checkRuns(rest.subarray(1), rest[0] ?? 0, page.values);
}

/** Walks Parquet's mix of repeated and bit-packed runs without decoding them. */
function checkRuns(bytes: Uint8Array, bitWidth: number, values: number): void {
  check(bitWidth <= 32);
  const reader = { view: viewOf(bytes), offset: 0 };
  for (let seen = 0; seen < values && reader.offset < bytes.length;) {
    const header = readVarInt(reader) >>> 0;
    const [length, bitPacked] = [header >>> 1, header % 2 === 1];
    seen += bitPacked ? 8 * length : length;
    reader.offset += bitPacked ? length * bitWidth : Math.ceil(bitWidth / 8);
    check(seen <= values + PADDING);
  }
}

function viewOf({ buffer, byteOffset, byteLength }: Uint8Array): DataView {
  return new DataView(buffer, byteOffset, byteLength);
}
