import { readdirSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { openModel } from 'entente/core';
import { ROOT, succeed } from './support/command.js';
import { scratch } from './support/scratch.js';

const AS_SAVED = join(ROOT, 'packages/trainers/src/data/fixtures/as-saved');

const job = {
  rounds: 2,
  nn_define: [{ layer: 'Linear', out_features: 4 }, { layer: 'ReLU' }, { layer: 'Linear', out_features: 2 }],
  loss: { loss_fn: 'CrossEntropyLoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1 },
  dataset: {
    label: 'Species',
    features: ['Beak Length (mm)', 'Beak Depth (mm)', 'Flipper Length (mm)', 'Body Mass (g)', 'Sex'],
  },
};

async function train(paths) {
  const folder = scratch();
  writeFileSync(join(folder, 'job.json'), JSON.stringify(job));
  const parties = paths.flatMap((path, i) => ['--party', `party${i}=${path}`]);
  await succeed('simulate', join(folder, 'job.json'), ...parties, '--out', join(folder, 'run'));
  return (await openModel(join(folder, 'run'))).checkpoint.weights;
}

test('parties that each saved the table another way train the same weights as with clean files', async () => {
  const saved = readdirSync(AS_SAVED).map((name) => join(AS_SAVED, name));
  const clean = await train(saved.map(() => join(ROOT, 'examples/penguins/biscoe.csv')));
  expect(clean.size).toBe(4);
  expect(await train(saved)).toEqual(clean);
});
