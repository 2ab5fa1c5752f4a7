import { mkdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { scratch } from '../../../../test/support/scratch.js';
import { writeCheckpoint } from '../checkpoint.js';
import { sampleCheckpoint } from '../testing/samples.js';
import { checkpointName, CHECKPOINTS, openModel, PARTY_FILE, partyFile, partyRunFolder } from './model-folder.js';

async function withRounds(folder) {
  mkdirSync(join(folder, CHECKPOINTS), { recursive: true });
  for (const round of [9, 999_999, 1_000_000]) {
    await writeCheckpoint(join(folder, checkpointName(round)), sampleCheckpoint({ round, bestRound: 9 }));
  }
  return folder;
}

const roundOf = async (path, best) => (await openModel(path, { best })).checkpoint.round;

test('a run folder gives its last round or its best, and a file only its own', async () => {
  const folder = await withRounds(scratch());
  expect([await roundOf(folder), await roundOf(folder, true)]).toEqual([1_000_000, 9]);
  const file = join(folder, checkpointName(999_999));
  expect(await roundOf(file)).toBe(999_999);
  await expect(roundOf(file, true)).rejects.toThrow('the best is round 9');
});

test("a state folder gives its latest run's model, never an earlier run's", async () => {
  const [state, done, running] = [scratch(), 'a'.repeat(16), 'b'.repeat(16)];
  await withRounds(partyRunFolder(state, done));
  await partyFile.write(join(state, PARTY_FILE), { id: 'x', latest_run: done });
  expect(await roundOf(state, true)).toBe(9);
  await partyFile.write(join(state, PARTY_FILE), { id: 'x', latest_run: running });
  await expect(openModel(state)).rejects.toThrow('gets its models when the run completes');
});

test('any other path is explained', async () => {
  await expect(openModel(scratch())).rejects.toThrow('holds no model. Name a checkpoint file');
  await expect(openModel(join(scratch(), 'none'))).rejects.toThrow('no such file');
});
