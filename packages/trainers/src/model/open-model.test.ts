import { mkdirSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { checkpointName, CHECKPOINTS, PARTY_FILE, partyFile, partyRunFolder, writeCheckpoint } from '#protocol';
import { scratch } from '../../../../test/support/scratch.js';
import { sampleCheckpoint } from '../../../core/src/testing/samples.js';
import { openModel } from './open-model.js';

async function withRounds(folder, facts = { validated: true }) {
  mkdirSync(join(folder, CHECKPOINTS), { recursive: true });
  for (const round of [9, 999_999, 1_000_000]) {
    await writeCheckpoint(join(folder, checkpointName(round)), sampleCheckpoint({ round, bestRound: 9, ...facts }));
  }
  return folder;
}

const roundOf = async (path, choice) => (await openModel(path, choice)).checkpoint.round;

test('a run folder gives its best round if any was validated, else its last, and a file only its own', async () => {
  const [folder, unvalidated] = [await withRounds(scratch()), await withRounds(scratch(), { validated: false })];
  expect([await roundOf(folder), await roundOf(folder, { last: true })]).toEqual([9, 1_000_000]);
  expect([await roundOf(unvalidated), await roundOf(unvalidated, { best: true })]).toEqual([1_000_000, 9]);
  await expect(roundOf(folder, { best: true, last: true })).rejects.toThrow('Give only one');
  const file = join(folder, checkpointName(999_999));
  expect(await roundOf(file)).toBe(999_999);
  await expect(roundOf(file, { best: true })).rejects.toThrow('the best is round 9');
  rmSync(join(folder, checkpointName(9)));
  await expect(roundOf(folder)).rejects.toThrow('is gone. Restore it, or take round 1000000 with --last');
});

test("a party's models from Entente 0.1.0 show by their losses whether validation chose the best", async () => {
  const falling = [9, 8, 7, 6, 5, 4, 3, 2, 1];
  expect(await roundOf(await withRounds(scratch(), { lossHistory: [...falling, 0.5] }))).toBe(9);
  expect(await roundOf(await withRounds(scratch(), { lossHistory: [...falling, 2] }))).toBe(1_000_000);
});

test("a state folder gives its latest run's model, never an earlier run's", async () => {
  const [state, done, running] = [scratch(), 'a'.repeat(16), 'b'.repeat(16)];
  await withRounds(partyRunFolder(state, done));
  await partyFile.write(join(state, PARTY_FILE), { id: 'x', latest_run: done });
  expect(await roundOf(state)).toBe(9);
  await partyFile.write(join(state, PARTY_FILE), { id: 'x', latest_run: running });
  await expect(openModel(state)).rejects.toThrow('gets its models when the run completes');
});

test('any other path is explained', async () => {
  await expect(openModel(scratch())).rejects.toThrow('holds no model. Name a checkpoint file');
  await expect(openModel(join(scratch(), 'none'))).rejects.toThrow('no such file');
});
