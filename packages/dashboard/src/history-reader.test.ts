import fc from 'fast-check';
import { appendFileSync, renameSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../test/support/scratch.js';
import { HistoryReader } from './history-reader.js';
import { ParticipationCounts } from './participation.js';
import { thinned } from './series.js';

const line = (round, more = {}) => `${JSON.stringify({ round, train_loss: round, parties: ['é'], ...more })}\n`;

test('a history is followed through half-written lines, a rewrite and damage', async () => {
  const path = join(scratch(), 'history.jsonl');
  const reader = new HistoryReader(path);
  const rounds = async () => (await reader.catchUp(), reader.digest.view().curves[0]?.lines[0].x);
  expect(await rounds()).toBeUndefined();
  const second = Buffer.from(line(2));
  writeFileSync(path, Buffer.concat([Buffer.from(line(1)), second.subarray(0, -5)]));
  expect(await rounds()).toEqual([1]);
  appendFileSync(path, second.subarray(-5));
  expect(await rounds()).toEqual([1, 2]);
  expect(reader.digest.view().participation.parties).toEqual([{ name: 'é', counts: [1, 1] }]);

  writeFileSync(`${path}.new`, line(1) + line(3) + line(4));
  renameSync(`${path}.new`, path);
  expect(await rounds()).toEqual([1, 3, 4]);
  appendFileSync(path, `{"round":\n${line(5)}`);
  await expect(rounds()).rejects.toThrow(/is damaged at byte \d+, so the curves end there/);
  expect(reader.digest.round).toBe(4);
});

test('a withheld loss has no curve, and a measure has points only where it was taken', async () => {
  const path = join(scratch(), 'history.jsonl');
  const round = (number, validation) =>
    line(number, { train_loss: null, privacy: { epsilon: number / 2, delta: 1e-5 }, validation });
  writeFileSync(path, round(1) + round(2, { loss: 0.5, rows: 9 }) + round(3));
  const reader = new HistoryReader(path);
  await reader.catchUp();
  expect(reader.digest.view()).toMatchObject({
    privacy: { epsilon: 1.5 },
    curves: [
      { measure: 'epsilon', lines: [{ x: [1, 2, 3], y: [0.5, 1, 1.5] }] },
      { measure: 'loss', lines: [{ source: 'validation', x: [2], y: [0.5] }] },
    ],
  });
});

test('a thinned line keeps its ends and its extremes', () => {
  const values = fc.array(fc.integer({ min: -999, max: 999 }), { minLength: 1, maxLength: 400, size: 'max' });
  const property = fc.property(values, fc.integer({ min: 8, max: 60 }), (y, most) => {
    const thin = thinned({ x: y.map((_, i) => i), y }, most);
    expect(thin.x.length).toBeLessThanOrEqual(most + 4);
    expect(thin.x).toEqual([...new Set(thin.x)].sort((a, b) => a - b));
    expect(thin.y).toEqual(thin.x.map((i) => y[i]));
    expect([thin.x[0], thin.x.at(-1)]).toEqual([0, y.length - 1]);
    expect([Math.min(...thin.y), Math.max(...thin.y)]).toEqual([Math.min(...y), Math.max(...y)]);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});

test('participation is exact in every bucket, however many rounds there are', () => {
  const property = fc.property(fc.array(fc.boolean(), { maxLength: 400, size: 'max' }), (present) => {
    const tally = new ParticipationCounts();
    for (const there of [true, ...present]) tally.add(there ? ['a'] : []);
    const { rounds, width, parties } = tally.view();
    const stretch = (_, i) => [true, ...present].slice(i * width, (i + 1) * width).filter(Boolean).length;
    expect(parties[0].counts).toEqual(Array.from({ length: Math.ceil((present.length + 1) / width) }, stretch));
    expect(rounds / width).toBeLessThanOrEqual(40);
  });
  fc.assert(property, { seed: 1, numRuns: 50 });
});
