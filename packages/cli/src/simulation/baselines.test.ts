import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parseJob, SILENT } from '#core';
import { SIMULATION_PASS } from '#server';
import { runParty } from '#workflows';
import { PENGUIN_JOB, penguins } from '../../../../test/support/federation.js';
import { scratch } from '../../../../test/support/scratch.js';
import { trainAlone } from './baselines.js';
import { simulate } from './simulation.js';

function simulationOf(changes, members) {
  return {
    job: parseJob({ ...PENGUIN_JOB, rounds: 1, secure_aggregation: false, ...changes }),
    inJob: (action) => action(),
    members,
    settings: {},
    pool: {
      run: (_, options, log) =>
        runParty({ ...options, target: { ...options.target, pass: SIMULATION_PASS }, simulated: true, log }),
    },
    out: join(scratch(), 'run'),
    validate: penguins('test'),
    log: SILENT,
    signal: new AbortController().signal,
  };
}

test('a party with validation data of its own trains alone on the rows that it gave the federation', async () => {
  const members = [{ name: 'biscoe', data: penguins('test'), validate: penguins('biscoe') }];
  const simulation = simulationOf({ validation: { share: 0.5 } }, members);
  const result = await simulate(simulation);
  expect((await trainAlone(simulation, result)).get('biscoe')).toEqual(result.last.validation);
});

test('a party of five rows trains with the others, and alone', async () => {
  const data = join(scratch(), 'tiny.csv');
  writeFileSync(data, readFileSync(penguins('dream'), 'utf8').split('\n').slice(0, 6).join('\n'));
  const simulation = simulationOf({}, [
    { name: 'large', data: penguins('test') },
    { name: 'tiny', data },
  ]);
  const alone = await trainAlone(simulation, await simulate(simulation));
  expect(alone.get('tiny').loss).toBeGreaterThan(alone.get('large').loss);
});
