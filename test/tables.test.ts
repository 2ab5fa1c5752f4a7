import { readdirSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { ROOT } from './support/command.js';
import { federation, penguins, weightsOf } from './support/federation.js';
import { runAll } from './support/points.js';

const AS_SAVED = join(ROOT, 'packages/data/src/fixtures/as-saved');
const FILES = readdirSync(AS_SAVED);

const job = {
  parties: FILES.map((_, i) => `party${i}`),
  rounds: 2,
  nn_define: [{ layer: 'Linear', out_features: 4 }, { layer: 'ReLU' }, { layer: 'Linear', out_features: 2 }],
  optimizer: { optimizer: 'SGD', lr: 0.1 },
  dataset: {
    label: 'Species',
    features: ['Beak Length (mm)', 'Beak Depth (mm)', 'Flipper Length (mm)', 'Body Mass (g)', 'Sex'],
  },
};

async function train(pathOf) {
  const site = federation();
  await runAll(site, job, pathOf);
  return weightsOf(site.out);
}

test('parties that each saved the table another way train the same weights as with clean files', async () => {
  const clean = await train(() => penguins('biscoe'));
  expect(clean.size).toBe(4);
  expect(await train((party) => join(AS_SAVED, FILES[job.parties.indexOf(party)]))).toEqual(clean);
});
