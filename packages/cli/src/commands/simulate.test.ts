import { existsSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SILENT } from '#core';
import { penguins, writeJob } from '../../../../test/support/federation.js';
import { scratch } from '../../../../test/support/scratch.js';
import { run } from './simulate.js';

test.each([
  [{ trackEvery: 5 }, /--track-every is for the parties' own trackers/],
  [{ trackPrivate: true }, /--track-private is for the parties' own trackers/],
  [{ workers: 2 }, /--workers is for a pipeline/],
  [{ mlflow: false, mlflowExperiment: 'trial' }, /--no-mlflow turns off what --mlflow-experiment asks for/],
  [{ tensorboard: false, tracker: { tensorboard: true } }, /--no-tensorboard turns off what --tracker tensorboard/],
])('simulate refuses %j, which would do nothing, before it makes the run folder', async (flags, message) => {
  const folder = scratch();
  const options = { out: join(folder, 'run'), data: penguins('test'), parties: 3, ...flags };
  await expect(run([writeJob(folder)], options, { plugins: [], log: SILENT })).rejects.toThrow(message);
  expect(existsSync(options.out)).toBe(false);
});
