// What earlier releases stored. If one of these fails, mend the code: a released set is never made again.
import { cpSync, readdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { VERSION } from 'entente/core';
import { readStatus } from 'entente/server';
import { TrainedModel } from 'entente/trainers';
import { describe, expect, test } from 'vitest';
import { verifyAudit } from '#protocol';
import { scratch } from '../support/scratch.js';
import { historyOf, numbersOf, play, readJson } from './play.js';

const FIXTURES = join(import.meta.dirname, 'fixtures');
const versions = readdirSync(FIXTURES).filter((name) => /^\d/.test(name));

/** Matches the same value with each number within 0.0005, since processors round differently. */
function near(value) {
  if (typeof value === 'number') return expect.closeTo(value, 3);
  if (typeof value !== 'object') return value;
  if (Array.isArray(value)) return value.map(near);
  return Object.fromEntries(Object.entries(value).map(([key, item]) => [key, near(item)]));
}

test('this version has its set', () => {
  expect(versions).toContain(VERSION);
});

describe.each(versions)('what %s stored', (version) => {
  const stored = join(FIXTURES, version);
  const { cases, results, predictions } = readJson(stored, 'expected.json');

  test('a checkpoint predicts the same', async () => {
    const model = await TrainedModel.load(join(stored, 'model.entente'));
    const rows = [];
    for await (const row of model.predict(join(stored, 'data/test.csv'))) rows.push(row);
    await model.close();
    expect(rows).toMatchObject(near(predictions));
  });

  test.each(Object.keys(cases))(
    'the half-finished job "%s" resumes under the policy that it began with, and ends the same',
    async (name) => {
      const set = scratch();
      cpSync(stored, set, { recursive: true });
      const out = join(set, 'runs', name);
      const { run_id: id, status } = await readStatus(out);
      expect(status).toBe('stopped');

      const { digest, folders } = cases[name];
      await play(set, name, { digest });
      expect(await readStatus(out)).toMatchObject({ run_id: id, status: 'completed' });
      for (const [folder, { last, tensors, average }] of Object.entries(folders)) {
        const path = join(set, folder);
        const [before, after] = [historyOf(join(stored, folder)), historyOf(path)];
        // They hold their times, so a round that was trained again would differ.
        expect(after.slice(0, before.length)).toEqual(before);
        expect(after.at(-1)).toMatchObject(near(last));
        if (tensors) expect(await numbersOf(path)).toMatchObject(near(tensors));
        if (average) expect(await numbersOf(path, { ema: true })).toMatchObject(near(average));
      }
      for (const folder of [out, join(set, 'parties/a')]) await verifyAudit(folder);
    },
  );

  // Release 0.1.0 had no workflow plugins.
  if (results) {
    test("a plugin's half-finished job resumes under the consent that was stored", async () => {
      const set = scratch();
      cpSync(stored, set, { recursive: true });
      expect(readJson(set, 'runs/plugin/step.json').steps).toBe(2);
      await play(set, 'plugin', { approve: async () => false });
      expect(readJson(set, 'runs/plugin/results.json')).toEqual(results);
    });
  }
});

test("a digest of 0.1.0's, which leaves out the parties and the rounds, lets no new run in", async () => {
  const set = scratch();
  cpSync(join(FIXTURES, '0.1.0'), set, { recursive: true });
  rmSync(join(set, 'runs/run'), { recursive: true });
  const { digest } = readJson(set, 'expected.json').cases.run;
  await expect(play(set, 'run', { digest })).rejects.toThrow(/its digest is/);
});
