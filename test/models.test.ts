import ort from 'onnxruntime-node';
import { existsSync, linkSync, mkdirSync, readFileSync } from 'node:fs';
import { expect, test } from 'vitest';
import { readSafetensors } from '#core';
import { checkpointName, readCheckpoint } from '#protocol';
import { expectClose } from './support/close.js';
import { entente, succeed } from './support/command.js';
import { folderWith, saveModel } from './support/saved-model.js';

const ROWS = 'id;dose;ward;type;ill\n=1+1;12,0;a;-3;yes\np2;;b;@x;no\np3;10,0;zz;;yes\n';

async function setUp(changes) {
  const at = folderWith({ 'rows.csv': ROWS });
  return { at, data: at('rows.csv'), model: await saveModel(at('model.entente'), changes) };
}

test('predict writes a table that a spreadsheet shows as text, and marks unseen categories', async () => {
  const { at, data, model } = await setUp();
  const flags = ['--data', data, '--keep', 'type', '--data-format', 'decimal=comma', '--out', at('new/out.csv')];
  const { stdout, stderr } = await succeed('predict', model, ...flags);
  // The last digits of a float32 sigmoid depend on the processor.
  expect(
    readFileSync(at('new/out.csv'), 'utf8')
      .replace(/(\.\d{3})\d+/g, '$1')
      .split('\n'),
  ).toEqual([
    'id,input_type,label,predict_result,predict_score,predict_detail,type,unseen_categories',
    `'=1+1,-3,yes,yes,0.880,"{""no"":0.119,""yes"":0.880}",predict,`,
    `p2,'@x,no,no,0.268,"{""no"":0.731,""yes"":0.268}",predict,`,
    'p3,,yes,no,0.5,"{""no"":0.5,""yes"":0.5}",predict,ward',
    '',
  ]);
  expect(stdout).toBe('');
  expect(stderr).toContain('1 unseen category in 1 row');
});

test('no file is replaced without --force, an input never is, and a failure leaves the old output', async () => {
  const { at, data, model } = await setUp();
  const old = folderWith({ 'old.csv': 'old' })('old.csv');
  linkSync(data, at('alias.csv'));
  const refusals = [
    [['--data', data, '--out', old], 'already exists'],
    [['--data', data, '--out', at('alias.csv'), '--force'], 'is an input'],
    [['--data', data, '--out', model, '--force'], 'is an input'],
    [['--data', old, '--out', data, '--force'], 'old.csv'],
  ];
  for (const [flags, message] of refusals) {
    expect(await entente('predict', model, ...flags)).toMatchObject({
      code: 2,
      stderr: expect.stringContaining(message),
    });
  }
  expect([readFileSync(old, 'utf8'), readFileSync(data, 'utf8')]).toEqual(['old', ROWS]);
  await succeed('predict', model, '--data', data, '--out', old, '--force');
  expect(readFileSync(old, 'utf8')).toMatch(/^id,label,predict_result/);
});

test('evaluate prints the measures as JSON', async () => {
  const { data, model } = await setUp();
  const loss = (Math.log1p(Math.exp(-2)) + Math.log1p(Math.exp(-1)) + Math.LN2) / 3;
  const { stdout } = await succeed('evaluate', model, '--data', data, '--json', '--threads', '2');
  expect(JSON.parse(stdout)).toMatchObject({ loss: expect.closeTo(loss, 6), accuracy: 2 / 3, auc: 1, ks: 1, rows: 3 });
});

test('the ONNX export takes raw columns in plain onnxruntime', async () => {
  const { at, model } = await setUp();
  await succeed('export', model, '--format', 'onnx', '--out', at('model.onnx'));
  const session = await ort.InferenceSession.create(at('model.onnx'));
  const { scores } = await session.run({
    dose: new ort.Tensor('float64', [12, NaN]),
    ward: new ort.Tensor('string', ['a', 'b']),
  });
  await session.release();
  expectClose(
    scores.data,
    [2, -1].map((logit) => 1 / (1 + Math.exp(-logit))),
  );
});

test('each command asks only for the plugins that it needs', async () => {
  const nnDefine = [{ layer: 'Tower' }];
  const { at, model } = await setUp({ meta: { nnDefine, plugins: [{ kind: 'layer', name: 'Tower', version: '2' }] } });
  await succeed('export', model, '--format', 'safetensors', '--out', at('weights'));
  expect(await readSafetensors(at('weights'))).toEqual((await readCheckpoint(model)).weights);
  expect((await succeed('inspect', model)).stdout).toMatch(/Plugins +layer Tower 2\n[^]*0.weight +float32 +\[1, 3\]/);
  const { code, stderr } = await entente('export', model, '--format', 'onnx', '--out', at('model.onnx'));
  expect([code, existsSync(at('model.onnx'))]).toEqual([2, false]);
  expect(stderr).toContain('needs the layer plugin "Tower" in version "2"');
});

test("inspect describes a folder's best round", async () => {
  const at = folderWith();
  mkdirSync(at('checkpoints'));
  for (const round of [1, 2]) await saveModel(at(checkpointName(round)), { round, bestRound: 1 });
  expect(JSON.parse((await succeed('inspect', at(''), '--best', '--json')).stdout)).toMatchObject({
    round: 1,
    task: 'binary',
    classes: ['no', 'yes'],
    columns: [{ name: 'dose', mean: 10, deviation: 2 }, { categories: ['a', 'b'] }],
    layers: [{ name: '0', type: 'Linear', output_shape: [1], parameters: 4 }],
  });
});
