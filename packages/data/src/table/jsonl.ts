import { counted, isRecord, messageOf, printable } from '#core';
import { dataError, type Chunks } from '../bytes.js';
import { MAX_COLUMNS, MAX_ROW_BYTES } from '../limits.js';
import { tidy } from '../names.js';
import { ValueRow, type Grid } from './grid.js';
import type { TextFile } from './text-file.js';

const TOKENS = /"[^"\\]*(?:\\.[^"\\]*)*"|-?Infinity|NaN|-?\d[\d.eE+-]*/g;
const NEEDS_QUOTES = /^-?(?:\d{16,}|Infinity|NaN)$/;

/** The object may come after a stray line, which is then reported as such rather than as bad CSV. */
export function isJson(file: TextFile): boolean {
  return /^(?:.*[\r\n]\s*)?(?:\[\s*)?\{\s*"[^"]/.test(file.head.trimStart());
}

/** One JSON object a line. A key that a line lacks is an empty cell. */
export async function openJsonLines({ chunks, encoding }: TextFile): Promise<Grid> {
  const cells = new Map<string, number>();
  await scanRecords(chunks, (record) => {
    for (const key of Object.keys(record)) if (!cells.has(key)) cells.set(key, cells.size);
    if (cells.size <= MAX_COLUMNS) return true;
    throw dataError(`it has more than ${counted(MAX_COLUMNS, 'key')}. Give every line the same keys.`);
  });
  return {
    form: `JSON Lines in ${encoding}`,
    unit: 'line',
    names: [...cells.keys()].map(tidy),
    pointIsUsual: true,
    scan: (visit) =>
      scanRecords(chunks, (record, line) => {
        const values: unknown[] = [];
        for (const key of Object.keys(record)) values[cells.get(key)!] = record[key];
        return visit(new ValueRow(line, values));
      }),
  };
}

async function scanRecords(
  chunks: Chunks,
  visit: (record: Record<string, unknown>, line: number) => boolean,
): Promise<void> {
  const decoder = new TextDecoder();
  let [rest, line] = ['', 0];
  const take = (text: string) => (line++, tidy(text) === '' || visit(parseRecord(tidy(text), line), line));
  for await (const chunk of chunks()) {
    const text = decoder.decode(chunk, { stream: true });
    rest += text;
    if (rest.length > MAX_ROW_BYTES)
      throw dataError(`line ${line + 1} is longer than 16 MiB. Write one object a line.`);
    if (!/[\r\n]/.test(text)) continue;
    // A line feed may still follow a last carriage return.
    const lines = rest.split(/\r?\n|\r(?!$)/);
    rest = lines.pop()!;
    if (!lines.every(take)) return;
  }
  take(rest);
}

function parseRecord(text: string, line: number): Record<string, unknown> {
  // Python writes NaN and Infinity, which JSON lacks, and a float would round a long id.
  const quoted = /[:\s-](?:\d{16}|NaN|Infinity)/.test(text)
    ? text.replace(TOKENS, (token) => (NEEDS_QUOTES.test(token) ? `"${token}"` : token))
    : text;
  let fault = 'it is another kind of value';
  try {
    const record: unknown = JSON.parse(quoted);
    if (isRecord(record)) return record;
  } catch (error) {
    fault = printable(messageOf(error));
  }
  throw dataError(
    `line ${line} is not a JSON object (${fault}). Write one whole object a line, with no list around them.`,
  );
}
