import { expect, onTestFinished, test, vi } from 'vitest';
import { SILENT } from '#core';
import { Crew } from './crew.js';
import { WorkerLost } from './remote-stage.js';

/** Trains a round in which the worker is lost after each of these numbers of steps. A step takes an hour. */
function roundLostAfter(...attempts) {
  let now = 0;
  const clock = vi.spyOn(performance, 'now').mockImplementation(() => now);
  onTestFinished(() => clock.mockRestore());
  const train = async (progress) => {
    if (attempts.length === 0) return 'trained';
    const steps = attempts.shift();
    for (let step = 1; step <= steps; step++) progress(step, 9, (now += 3_600_000));
    throw new WorkerLost('network', 'It is away.');
  };
  return new Crew({ contacts: [], log: SILENT }).retrying({ round: 1, progress() {} }, train);
}

test('the time spent repeating a long round does not count against a worker that is lost again', async () => {
  expect(await roundLostAfter(5, 2)).toBe('trained');
});

test('a party gives up on a worker that comes back only to fail at the same step', async () => {
  await expect(roundLostAfter(2, 2, 2, 2)).rejects.toThrow(/lost 4 times before step 3 was done/);
});
