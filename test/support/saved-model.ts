import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { floatTensor, NO_EXTRA_DATA } from '#core';
import { writeCheckpoint } from '#protocol';
import { scratch } from './scratch.js';

/** Writes these files into a scratch folder, and returns a function from a name to its path there. */
export function folderWith(files = {}) {
  const folder = scratch();
  for (const [name, content] of Object.entries(files)) {
    writeFileSync(join(folder, name), typeof content === 'string' ? content : JSON.stringify(content));
  }
  return (name) => join(folder, name);
}

/** Saves a model whose logit for "yes" is (dose - 10) / 2, plus 1 in ward a and minus 1 in ward b. */
export async function saveModel(path, { meta = {}, schema = {}, ...changes } = {}) {
  await writeCheckpoint(path, {
    meta: {
      nnDefine: [{ layer: 'Linear', out_features: 1 }],
      loss: { loss_fn: 'BCEWithLogitsLoss' },
      optimizer: { optimizer: 'SGD', lr: 0.1 },
      trainer: { name: 'fedavg' },
      dataset: { name: 'table', label: 'ill' },
      plugins: [],
      schema: {
        task: 'binary',
        columns: [
          { kind: 'number', name: 'dose', mean: 10, deviation: 2 },
          { kind: 'category', name: 'ward', categories: ['a', 'b'] },
        ],
        standardised: true,
        rowShape: [3],
        label: 'ill',
        classes: ['no', 'yes'],
        labelShape: [],
        ...schema,
      },
      ...meta,
    },
    runId: '0123456789abcdef',
    ententeVersion: '0.1.0',
    round: 2,
    lossHistory: [0.7, 0.6],
    bestRound: 2,
    converged: false,
    weights: new Map([
      ['0.weight', floatTensor([1, 1, -1], [1, 3])],
      ['0.bias', floatTensor([0])],
    ]),
    optimizerState: new Map(),
    extra: NO_EXTRA_DATA,
    notes: {},
    ...changes,
  });
  return path;
}
