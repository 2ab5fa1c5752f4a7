import { existsSync } from 'node:fs';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { entente, succeed } from './support/command.js';
import { folderWith, saveModel } from './support/saved-model.js';

const ROWS = 'dose,ward,y\n1,a,0\n-999,a,1\n3,b,1\n4,a,0\n';
const JOB = {
  rounds: 1,
  nn_define: [{ layer: 'Linear', out_features: 2 }],
  loss: { loss_fn: 'CrossEntropyLoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1 },
};

function check(keys, ...flags) {
  const at = folderWith({ job: { ...JOB, ...keys }, rows: ROWS });
  return entente('check', at('job'), '--data', at('rows'), ...flags);
}

test.each([
  [{ strategy: { wieghted: false } }, 'unknown key "wieghted"'],
  [{ compression: 'int8' }, 'masks cannot carry compressed updates'],
  [{ parties: ['a', 'b'], party_settings: { c: {} } }, '"c" is not one of the parties'],
])('check refuses %j, as the server would', async (keys, message) => {
  expect(await check(keys)).toMatchObject({ code: 2, stderr: expect.stringContaining(message) });
});

test('check needs neither the roster nor the strategy, and shows what would leave', async () => {
  const keys = { strategy: { name: 'theirs' }, min_parties: 5, party_measures: true };
  const { code, stdout, stderr } = await check(keys, '--min-category-rows', '2');
  expect(code).toBe(0);
  expect(stderr).toContain('unless it has a plugin');
  expect(stdout).toMatch(/ward +category \(2 values\) +0 +"a"\n/);
  expect(stdout).toMatch(/waits for `entente approve`.*\n.*own loss and measures/);
});

test('init writes the spellings of an empty cell into the job, and no YAML into a .json', async () => {
  const at = folderWith({ rows: ROWS });
  const init = ['init', at('rows'), '--label', 'y', '--data-format', 'missing=-999'];
  expect(parse((await succeed(...init)).stdout).dataset.missing).toEqual(['-999']);
  expect((await entente(...init, '--out', at('job.json'))).code).toBe(2);
});

test('export warns of a column that float32 blurs, and refuses the suffix of the other format', async () => {
  const at = folderWith();
  const number = (name, mean) => ({ kind: 'number', name, mean, deviation: 50 });
  await saveModel(at('model'), { schema: { columns: [number('time', 1.7e9), number('year', 2020), number('x', 0)] } });
  const { stderr } = await succeed('export', at('model'), '--format', 'onnx', '--out', at('m.onnx'));
  expect(stderr).toContain('too coarse for "time", whose');
  expect((await entente('export', at('model'), '--format', 'onnx', '--out', at('m.safetensors'))).code).toBe(2);
  expect(existsSync(at('m.safetensors'))).toBe(false);
});

test('inspect lists every category, the positive class, and enough digits of a large mean', async () => {
  const columns = [
    { kind: 'number', name: 'time', mean: 1_700_000_099.5, deviation: 50 },
    { kind: 'category', name: 'ward', categories: [...'abcdefghijklmn'] },
  ];
  const { stdout } = await succeed('inspect', await saveModel(folderWith()('model'), { schema: { columns } }));
  for (const text of [/mean 1700000099\.5,/, /"l", "m", "n"/, /Positive class +"yes"/]) expect(stdout).toMatch(text);
});

test('inspect says that bytes are divided by 255', async () => {
  const schema = { columns: [], standardised: false, bytes: true };
  const { stdout } = await succeed('inspect', await saveModel(folderWith()('model'), { schema }));
  expect(stdout).toMatch(/Input +3 bytes, divided by 255\n/);
});
