import fc from 'fast-check';
import { readFileSync } from 'node:fs';
import { gzipSync } from 'node:zlib';
import { expect, test } from 'vitest';
import { EntenteError } from '#core';
import { scratch } from '../../../test/support/scratch.js';
import { file, fixture, idx, load, penguins, refusal } from './testing/open.js';

const table = { label: 'Species', scale: 'standard' };
const array = { name: 'array' };
const stored = (name) => readFileSync(fixture(name));
const pixels = idx([4, 3, 3], [...Array(36).keys()]);
const csv = readFileSync(penguins('torgersen'), 'utf8').replace('Adelie', 'Gentoo');
const [names, ...records] = csv
  .trim()
  .split('\n')
  .map((line) => line.split(','));
const jsonLines = records
  .map((cells) => JSON.stringify(Object.fromEntries(names.map((name, i) => [name, cells[i]]))))
  .join('\n');

function damageTo(bytes) {
  const place = fc.noBias(fc.nat(bytes.length - 1));
  const noise = fc.oneof(fc.uint8Array({ minLength: 1, maxLength: 4 }), fc.constant([255, 255, 255, 127]));
  const splice = (at, length, added = []) =>
    Buffer.concat([bytes.subarray(0, at), Buffer.from(added), bytes.subarray(at + length)]);
  return fc.oneof(
    { weight: 4, arbitrary: fc.tuple(place, noise).map(([at, added]) => splice(at, added.length, added)) },
    { weight: 1, arbitrary: fc.tuple(place, noise).map(([at, added]) => splice(at, 0, added)) },
    { weight: 1, arbitrary: fc.tuple(place, fc.nat(20)).map(([at, length]) => splice(at, length)) },
    { weight: 1, arbitrary: place.map((at) => bytes.subarray(0, at)) },
  );
}

// Where the values have a checksum, a damaged file that is still read must give the same values. Elsewhere the
// damage may be another valid file, so the result need only be sound.
test.each([
  { form: 'CSV', bytes: Buffer.from(csv), settings: table },
  { form: 'UTF-16', bytes: stored('as-saved/utf16-tabs.txt'), settings: table },
  { form: 'gzipped CSV', bytes: gzipSync(csv), settings: table, checked: true },
  { form: 'JSON Lines', bytes: Buffer.from(jsonLines), settings: table },
  { form: 'Parquet with checksums', bytes: stored('as-saved/snappy.parquet'), settings: table },
  { form: 'Parquet in groups', bytes: stored('as-saved/zstd-float32-groups.parquet'), settings: table },
  { form: 'plain Parquet', bytes: stored('types.parquet'), settings: {} },
  { form: 'xlsx', bytes: stored('as-saved/second-sheet.xlsx'), settings: table, checked: true },
  { form: '.npz', bytes: stored('arrays.npz'), settings: array, checked: true },
  { form: '.npy', bytes: stored('X_train.npy'), settings: array },
  { form: 'IDX', bytes: pixels, settings: array },
  { form: 'gzipped IDX', bytes: gzipSync(pixels), settings: array, checked: true },
])('damaged $form gives sound rows or a clear error', async ({ bytes, settings, checked }) => {
  const folder = scratch();
  file(idx([4], [0, 1, 1, 0]), 'labels', folder);
  const read = (content) => load(file(content, 'data', folder), settings);
  const whole = await read(bytes);
  let refused = 0;
  const property = fc.asyncProperty(damageTo(bytes), async (content) => {
    const result = await read(content).catch((error) => {
      if (!(error instanceof EntenteError && error.code === 'data')) throw error;
      refused++;
    });
    if (!result) return;
    if (checked) expect(result.rows).toEqual(whole.rows);
    expect(result.x.every(Number.isFinite)).toBe(true);
    expect(result.y.every((label) => label in result.schema.classes)).toBe(true);
    expect(result.y).toHaveLength(result.source.rows);
  });
  await fc.assert(property, { seed: 4, numRuns: 60, endOnFailure: true });
  expect(refused).toBeGreaterThan(0);
});

test('a Parquet run of a billion values is refused before it is decoded', async () => {
  const bytes = stored('types.parquet');
  // The first page's list of filled cells: its length, then one run of two.
  const run = bytes.indexOf(Buffer.from([2, 0, 0, 0, 4, 1])) + 4;
  bytes.set([0xfe, 0xff, 0xff, 0xff, 0x07], run);
  expect(await refusal(load(file(bytes)))).toContain('its lengths do not add up');
});
