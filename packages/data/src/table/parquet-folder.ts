import { join } from 'node:path';
import { unescape } from 'node:querystring';
import { quote } from '#core';
import { dataError, signatureOf } from '../bytes.js';
import { tidy } from '../names.js';
import { listFolder } from '../streaming/folder.js';

/** One file of a table that was saved as a folder. */
export interface ParquetPart {
  /** Within the folder. */
  readonly name: string;
  /** The columns that the names of its folders give, as in `site=north/`. */
  readonly keys: ReadonlyMap<string, string | null>;
}

const NO_VALUE = '__HIVE_DEFAULT_PARTITION__';
/** `_SUCCESS`, `_metadata`, `_temporary/` and so on. */
const BOOKKEEPING = /(?:^|\/)_[^/=]*(?:\/|$)/;
const TRANSACTION_LOG = /(?:^|\/)(?:_delta_log\/|\.hoodie$|metadata\/[^/]*\.metadata\.json$)/;

/** The files under `root`, in the order in which pandas reads them. */
export async function listParts(root: string): Promise<ParquetPart[]> {
  const { files, skipped } = await listFolder(root, ['']);
  if ([...files, ...skipped].some((name) => TRANSACTION_LOG.test(name))) {
    throw dataError(
      'it is a Delta Lake, Iceberg or Hudi table, whose files also hold rows that were deleted. Export it as plain Parquet.',
    );
  }
  const parts: ParquetPart[] = [];
  for (const name of files.filter((file) => !BOOKKEEPING.test(file))) {
    const signature = await signatureOf(join(root, name));
    if (signature.startsWith('PAR1')) parts.push({ name, keys: keysOf(name) });
    // Object stores mark folders with empty files, but an empty part has lost its rows.
    else if (signature !== '' || name.endsWith('.parquet')) {
      throw dataError(
        `it is a folder, in which ${quote(name)} is no Parquet file. Name one table, or a folder that holds only a table's Parquet files.`,
      );
    }
  }
  if (parts.length > 0) return parts;
  throw dataError("it is a folder without data. Name one table, or a folder of a table's Parquet files.");
}

function keysOf(file: string): ParquetPart['keys'] {
  const pairs = file.split('/').slice(0, -1);
  return new Map(
    pairs.flatMap((pair) => {
      const [, key, value] = /^([^=]+)=(.*)$/s.exec(pair) ?? [];
      return key === undefined ? [] : [[tidy(unescape(key)), value === NO_VALUE ? null : unescape(value!)]];
    }),
  );
}
