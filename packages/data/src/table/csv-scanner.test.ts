import { parse } from 'csv-parse/sync';
import fc from 'fast-check';
import { expect, test } from 'vitest';
import { CsvScanner } from './csv-scanner.js';

async function scan(text, { separator = ',', chunkBytes = 64, read }) {
  const bytes = Buffer.from(text);
  async function* chunks() {
    for (let at = 0; at < bytes.length; at += chunkBytes) yield bytes.subarray(at, at + chunkBytes);
  }
  const rows = [];
  await new CsvScanner(separator).scan(chunks, (row) => rows.push(read(row)) > 0);
  return rows;
}

test('splits as csv-parse does, wherever the chunks end, and counts lines', async () => {
  const cell = fc.string({ unit: fc.constantFrom(...'a1.-,;" \né😀'), maxLength: 5 });
  const table = fc.array(fc.array(cell, { minLength: 2, maxLength: 4 }), { minLength: 1, maxLength: 5 });
  const form = fc.record({
    separator: fc.constantFrom(',', ';'),
    end: fc.constantFrom('\n', '\r\n', '\r'),
    ended: fc.boolean(),
    chunkBytes: fc.integer({ min: 1, max: 20 }),
  });
  const property = fc.asyncProperty(table, form, async (rows, { separator, end, ended, chunkBytes }) => {
    const written = rows.map((cells) =>
      cells.map((text) => (/[,;"\n]/.test(text) ? `"${text.replaceAll('"', '""')}"` : text)).join(separator),
    );
    const text = written.join(end) + (ended ? end : '');
    const expected = parse(text, { delimiter: separator, record_delimiter: end, relax_column_count: true });
    const read = (row) => ({ line: row.line, cells: Array.from({ length: row.length }, (_, i) => row.text(i)) });
    expect(await scan(text, { separator, chunkBytes, read })).toEqual(
      expected.map((cells, i) => ({
        line: [...written.slice(0, i), ''].join('\n').split('\n').length,
        cells: cells.map((text) => text.trim()),
      })),
    );
  });
  await fc.assert(property, { seed: 1, numRuns: 500 });
});

test('reads a number to the same bits as Number(), and leaves leading zeros to the text', async () => {
  const digits = (minLength) => fc.string({ unit: fc.constantFrom(...'0123456789'), minLength, maxLength: 12 });
  const number = fc
    .tuple(fc.constantFrom('', '-'), digits(1), digits(0))
    .map(([sign, whole, part]) => `${sign}${whole}.${part}`);
  const property = fc.asyncProperty(fc.array(number, { minLength: 1 }), async (texts) => {
    const numbers = texts.map((text) => (/^0\d/.test(text) ? NaN : Number(text)));
    expect(await scan(texts.join('\n'), { read: (row) => row.number(0, 46) })).toEqual(numbers);
  });
  await fc.assert(property, { seed: 2, numRuns: 300 });
});

test('a row that is wider than those before it comes whole', async () => {
  const rows = [3, 10_000, 2].map((length) => Array.from({ length }, (_, i) => i));
  const read = (row) => Array.from({ length: row.length }, (_, i) => row.number(i, 0));
  expect(await scan(rows.join('\n'), { chunkBytes: 5000, read })).toEqual(rows);
});
