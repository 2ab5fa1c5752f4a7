import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import Ajv from 'ajv';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { readJob } from 'entente/core';
import { jobJsonSchema } from '../../scripts/snapshots/job-schema.js';
import { ROOT, start } from '../support/command.js';
import { PENGUIN_JOB, penguins, recorder, writeJob } from '../support/federation.js';
import { scratch } from '../support/scratch.js';

const validate = new Ajv({ allErrors: true }).compile(JSON.parse(JSON.stringify(jobJsonSchema())));
const faultsOf = (job) => (validate(job) ? [] : validate.errors);

test('an editor finds no fault in any example', () => {
  const names = readdirSync(join(ROOT, 'examples'), { recursive: true }).filter((name) => name.endsWith('.yaml'));
  const jobs = names.map((name) => [name, parse(readFileSync(join(ROOT, 'examples', name), 'utf8'))]);
  expect(jobs.length).toBeGreaterThan(10);
  for (const [name, job] of jobs.filter(([, job]) => 'rounds' in job || 'kind' in job))
    expect(faultsOf(job), name).toEqual([]);
});

test.each([
  { nn_define: { '0-0': { layer: 'Linear', out_features: 3, bias: null, frozen: true, initializer: {} } } },
  { nn_define: [{ layer: 'MyOwn', anything: 1 }], trainer: { name: 'mine', version: '1', anything: 1 } },
  { loss: { loss_fn: 'CrossEntropyLoss', reduction: 'sum' }, parties: ['zürich'] },
  { callbacks: [{ name: 'early_stopping', patience: 3 }] },
])('an editor accepts %j', (changes) => {
  expect(faultsOf({ ...PENGUIN_JOB, ...changes })).toEqual([]);
});

test.each([
  [{ round: 3 }, ''],
  [{ loss: undefined }, ''],
  [{ trainer: { batchsize: 3 } }, '.trainer'],
  [{ trainer: { callbacks: [{ name: 'early_stopping', patience: 0 }] } }, '.trainer.callbacks[0].patience'],
  [{ optimizer: { optimizer: 'Adam', momentum: 0.9 } }, '.optimizer'],
  [{ dataset: { label: 'y', scale: 'minmax' } }, '.dataset.scale'],
  [{ strategy: { name: 'trimmed_mean', trim: 'some' } }, '.strategy.trim'],
  [{ nn_define: [{ layer: 'Residual', layers: [{ layer: 'Linear', out: 1 }] }] }, '.nn_define[0].layers[0]'],
])('an editor marks %j', (changes, place) => {
  expect(faultsOf({ ...PENGUIN_JOB, ...changes }).map(({ dataPath }) => dataPath)).toContain(place);
});

test("init's job points an editor to the schema, and fits it", async () => {
  const folder = scratch();
  const out = join(folder, 'job.yaml');
  const args = ['init', penguins('test'), '--label', 'Species', '--out', out];
  // From a project that holds the package, and from elsewhere.
  for (const cwd of [dirname(join(ROOT, '.')), folder]) {
    writeFileSync(out, '');
    expect(await start([...args, '--force'], { cwd }).ended).toMatchObject({ code: 0 });
    const text = readFileSync(out, 'utf8');
    const [, target] = /^# yaml-language-server: \$schema=(\S+)$/m.exec(text);
    expect(JSON.parse(readFileSync(new URL(target, pathToFileURL(out)), 'utf8')).title).toBe('An Entente job');
    expect(faultsOf(parse(text))).toEqual([]);
  }
});

test('a JSON job may name its schema', async () => {
  const folder = scratch();
  const named = await readJob(writeJob(folder, { $schema: 'job.schema.json' }), recorder());
  expect(named).toEqual(await readJob(writeJob(folder), recorder()));
});
