import { join } from 'node:path';
import { expect, test } from 'vitest';
import { runParty } from '#client';
import { parseJob, SILENT } from '#core';
import { PENGUIN_JOB, penguins } from '../../../../test/support/federation.js';
import { scratch } from '../../../../test/support/scratch.js';
import { trainAlone } from './baselines.js';
import { simulate } from './simulation.js';

test('a party with validation data of its own trains alone on the rows that it gave the federation', async () => {
  const simulation = {
    job: parseJob({ ...PENGUIN_JOB, rounds: 1, secure_aggregation: false, validation: { share: 0.5 } }),
    inJob: (action) => action(),
    cast: [{ name: 'biscoe', data: penguins('test'), validate: penguins('biscoe') }],
    settings: {},
    pool: { run: (_, options, log) => runParty({ ...options, log }) },
    out: join(scratch(), 'run'),
    validate: penguins('test'),
    log: SILENT,
    signal: new AbortController().signal,
  };
  const result = await simulate(simulation);
  expect((await trainAlone(simulation, result)).get('biscoe')).toEqual(result.last.validation);
});
