import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import fc from 'fast-check';
import { scratch } from '../../../../test/support/scratch.js';
import { loggerFrom } from '../log.js';
import { byteLengthOf, floatTensor, tensorFromBytes } from '../tensor.js';

export const SCHEMA = {
  task: 'binary',
  columns: [
    { kind: 'number', name: 'Größe', mean: 170.25, deviation: 0.1 },
    { kind: 'category', name: 'ward', categories: ['a', 'b'] },
  ],
  standardised: true,
  rowShape: [3],
  label: 'ill',
  classes: ['no', 'yes'],
  labelShape: [],
};

export function sampleCheckpoint(changes = {}) {
  return {
    meta: {
      nnDefine: [{ layer: 'Linear', out_features: 1 }],
      loss: { loss_fn: 'BCEWithLogitsLoss' },
      optimizer: { optimizer: 'SGD', lr: 0.1, momentum: 0.9 },
      trainer: { name: 'careful' },
      dataset: { name: 'table', label: 'ill' },
      schema: SCHEMA,
      plugins: [{ kind: 'trainer', name: 'careful', version: '1.0' }],
    },
    runId: '0123456789abcdef',
    party: 'north',
    ententeVersion: '0.1.0',
    round: 2,
    lossHistory: [0.7, 0.1 + 0.2],
    bestRound: 2,
    converged: true,
    weights: new Map([
      ['0.weight', floatTensor([1, -2, 0.5], [1, 3])],
      ['0.bias', floatTensor([0.25])],
    ]),
    optimizerState: new Map([['step', { dtype: 'int64', shape: [], data: BigInt64Array.of(7n) }]]),
    extra: {
      tensors: new Map([['mask', { dtype: 'uint8', shape: [3], data: Uint8Array.of(1, 0, 1) }]]),
      values: { seen: [1] },
    },
    notes: { by: 'a test' },
    ...changes,
  };
}

/** Tensors of these types and of any small shape, holding any bytes. */
export function anyTensors(dtypes) {
  const tensor = fc
    .record({ dtype: fc.constantFrom(...dtypes), shape: fc.array(fc.nat(3), { maxLength: 3 }) })
    .chain((spec) =>
      fc
        .uint8Array({ minLength: byteLengthOf(spec), maxLength: byteLengthOf(spec) })
        .map((bytes) => tensorFromBytes(spec.dtype, spec.shape, bytes)),
    );
  const name = fc.string({ unit: 'grapheme', maxLength: 5 }).map((text) => `${text}.weight`);
  return fc.array(fc.tuple(name, tensor), { maxLength: 5 }).map((entries) => new Map(entries));
}

/** Writes a file in a scratch folder, and returns its path. */
export function fileWith(content, name = 'file') {
  const path = join(scratch(), name);
  writeFileSync(path, content);
  return path;
}

/** A logger that keeps its entries in `lines`, as "warn: text". */
export function recordingLogger() {
  const lines = [];
  return { ...loggerFrom((level, message) => lines.push(`${level}: ${message}`)), lines };
}
