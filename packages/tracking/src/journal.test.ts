import { appendFileSync, readdirSync, readFileSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../test/support/scratch.js';
import { Journal } from './journal.js';
import { tensorBoard } from './tensorboard/tensorboard.js';

const pointsUpTo = (count) => Array.from({ length: count }, (_, i) => ({ step: i + 1, time: i, measures: { é: i } }));

async function readFrom(journal, count) {
  const all = [];
  for await (const { points } of journal.read(await journal.seek(count))) all.push(...points);
  return all;
}

test('a journal gives the points after any number of them, across its pieces', async () => {
  const journal = await Journal.open(scratch(), 'run');
  const points = pointsUpTo(5000);
  journal.append(points);
  for (const count of [0, 1, 2345, 4999, 5000]) expect(await readFrom(journal, count)).toEqual(points.slice(count));
});

test('its revision rises exactly when points are taken back', async () => {
  const folder = scratch();
  const file = join(folder, 'tracking/points.jsonl');
  const first = await Journal.open(folder, 'run');
  first.append(pointsUpTo(3));
  appendFileSync(file, '{"step":4,"ti');
  const torn = await Journal.open(folder, 'run');
  torn.append(pointsUpTo(4).slice(3));
  expect([torn.revision, await readFrom(torn, 0)]).toEqual([first.revision, pointsUpTo(4)]);

  await torn.cut(3);
  expect(torn.revision).toBeGreaterThan(first.revision);
  writeFileSync(file, readFileSync(file, 'utf8').replace('"step":3', '\0\0\0'));
  const damaged = await Journal.open(folder, 'run');
  expect(damaged.revision).toBeGreaterThan(torn.revision);
  expect(await readFrom(damaged, 0)).toEqual(pointsUpTo(2));

  const other = await Journal.open(folder, 'another run');
  expect([other.length, other.revision > damaged.revision]).toEqual([0, true]);
});

test('an event file that is torn anywhere is mended to the same bytes, and a new revision replaces it', async () => {
  const run = { folder: scratch(), revision: 1 };
  const files = () => readdirSync(join(run.folder, 'tensorboard')).map((name) => join(run.folder, 'tensorboard', name));
  const points = pointsUpTo(3);
  await (await tensorBoard.open(run)).add(points);
  const [path] = files();
  const whole = readFileSync(path);
  for (let length = 0; length < whole.length; length += 3) {
    truncateSync(path, length);
    const session = await tensorBoard.open(run);
    await session.add(points.slice(session.held));
    expect(readFileSync(path).equals(whole)).toBe(true);
  }
  expect((await tensorBoard.open(run)).held).toBe(3);
  expect((await tensorBoard.open({ ...run, revision: 2 })).held).toBe(0);
  expect(files().map((file) => readFileSync(file).length)).toEqual([0]);
});

test('a long run goes on in a second event file', async () => {
  const run = { folder: scratch(), revision: 1 };
  const session = await tensorBoard.open(run);
  await session.add([{ step: 1, time: 0, measures: { ['x'.repeat(17 << 20)]: 0 } }]);
  await session.add(pointsUpTo(2));
  expect(readdirSync(join(run.folder, 'tensorboard'))).toHaveLength(2);
  expect((await tensorBoard.open(run)).held).toBe(3);
});
