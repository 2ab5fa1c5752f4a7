import { copyFileSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { parse } from 'yaml';
import { startWorker } from 'entente/client';
import { defineCallback, TrainedModel, z } from 'entente/trainers';
import { entente, succeed } from './support/command.js';
import { federation, ISLANDS, manifestOf, PENGUIN_JOB, penguins } from './support/federation.js';
import { folderWith, saveModel } from './support/saved-model.js';
import { gate, hang, probe, PROBE } from './support/trainers.js';

test("a party's validation file is bound to the run", async () => {
  const site = federation();
  const validate = join(site.folder, 'own.csv');
  copyFileSync(penguins('test'), validate);
  await site.run({ rounds: 1 }, {}, () => ({ validate }));
  writeFileSync(validate, readFileSync(validate, 'utf8').trim().split('\n').slice(0, -1).join('\n'));

  const server = await site.serve({ rounds: 2 });
  expect((await site.party('dream', { validate }).failure).message).toMatch(/own\.csv is not the validation data/);
  expect((await site.party('dream').failure).message).toMatch(/is now given none/);
  for (const name of ISLANDS) site.party(name, { validate, acceptDataChange: true });
  expect((await server.finished).checkpoint.round).toBe(2);
});

test("the library refuses numbers that the command's flags would", async () => {
  const site = federation();
  const refusal = (start) => ({ code: 'usage', message: expect.stringContaining(start) });
  await expect(site.serve({}, { heartbeat: 0 })).rejects.toMatchObject(refusal('heartbeat: must be above 0'));
  for (const key of ['connectTimeout', 'workerTimeout'])
    expect(await site.party('dream', { [key]: NaN }).failure).toMatchObject(refusal(`${key}: must be a number`));
  const worker = startWorker({ listen: '127.0.0.1:0', security: { insecure: true }, maxStages: 0 });
  await expect(worker).rejects.toMatchObject(refusal('maxStages: must be at least 1'));
});

test('a warm start refuses other classes, or another order of them', async () => {
  const first = federation();
  const { classes } = (await first.run({ rounds: 1 })).checkpoint.meta.schema;
  const serve = (declared) =>
    federation().serve({ initial_weights: first.out, dataset: { ...PENGUIN_JOB.dataset, classes: declared } });
  await expect(serve(classes.toReversed())).rejects.toThrow(/dataset\.classes: the model in initial_weights has/);
  await expect(serve(classes)).resolves.toBeDefined();
});

test('the manifest names a callback that crashed', async () => {
  const afterRound = () => Promise.reject(new TypeError('no such thing'));
  const plugin = defineCallback({
    name: 'fragile',
    version: '1',
    settings: z.object({}),
    create: () => ({ afterRound }),
  });
  const site = federation();
  await expect(site.run({ callbacks: [{ name: 'fragile' }] }, { plugins: [plugin] })).rejects.toThrow();
  expect(manifestOf(site.out).reason).toBe('The callback "fragile" failed in afterRound: no such thing');
});

test('a party at work hears that the server has stopped, not that it has gone on', async () => {
  const { open, opened } = gate();
  const plugins = [probe((_, round, party) => (party === 'dream' && open(), hang(round)))];
  const site = federation();
  const server = await site.serve(PROBE, { plugins });
  const [, dream] = ISLANDS.map((name) => site.party(name, { plugins }));
  await opened;
  await server.stop();
  expect((await dream.failure).message).toMatch(/stopped at the server/);
  expect(JSON.stringify(dream.log.entries)).toMatch(/^(?!.*gone on).*Connected/);
});

test('a model needs its trainer only if that scores rows in its own way', async () => {
  const plugins = [probe()];
  const site = federation();
  // Only the parties have it.
  await site.run({ trainer: { ...PROBE.trainer, version: '1' }, rounds: 1, ema: { decay: 0.5 } }, {}, () => ({
    plugins,
  }));
  for (const [folder, ema] of [[site.out], [site.out, true], [site.stateOf('dream')]]) {
    const model = await TrainedModel.load(folder, { ema });
    expect(await model.evaluate(penguins('test')).finally(() => model.close())).toMatchObject({ rows: 68 });
  }
  expect((await succeed('status', site.stateOf('dream'))).stdout).toMatch(/folder of dream.*the model of round 1/);

  const other = federation();
  await other.run({ ...PROBE, rounds: 1 }, { plugins: [probe(undefined, { predict: () => undefined })] });
  for (const folder of [other.out, other.stateOf('dream')])
    await expect(TrainedModel.load(folder)).rejects.toThrow('needs the trainer plugin "probe"');
});

test("init takes the parties' names, finds an id of text, and points out a constant column", async () => {
  const rows = Array.from({ length: 30 }, (_, i) => `P${i},${i % 7},north,${i % 2}\n`);
  const at = folderWith({ rows: `Patient ID,dose,site,y\n${rows.join('')}` });
  const { stdout, stderr } = await succeed('init', at('rows'), '--label', 'y', '--party', 'ada', '--party', '007');
  expect(parse(stdout)).toMatchObject({ parties: ['ada', '007'], dataset: { id: 'Patient ID' } });
  expect(stderr).toContain('"site" is the same in every row');
});

test('export follows the suffix, and says what safetensors leave out', async () => {
  const at = folderWith();
  await saveModel(at('model'));
  const { stderr } = await succeed('export', at('model'), '--out', at('m.safetensors'));
  expect(stderr).toContain('must standardise its inputs');
  expect((await entente('export', at('model'), '--out', at('m.pt'))).stderr).toContain('End --out in .onnx');
  expect((await entente('inspect', at('m.safetensors'))).stderr).toContain('is an export');
});

test('a plugin may be the CommonJS that tsc writes', async () => {
  const at = folderWith();
  const plugin = "{ kind: 'metric', name: 'mine', version: '1', settings: { safeParse() {} } }";
  writeFileSync(
    at('mine.cjs'),
    `Object.defineProperty(exports, '__esModule', { value: true }); exports.default = ${plugin};`,
  );
  expect(await entente('inspect', await saveModel(at('model')), '--plugin', at('mine.cjs'))).toMatchObject({ code: 0 });
});

test('a plugin that Node cannot load is told where to lie and how to be named', async () => {
  const source = "import { z } from 'entente/trainers';";
  const at = folderWith({ 'package.json': { type: 'commonjs' }, 'mine.js': source, 'mine.mjs': source });
  const [misnamed, astray] = await Promise.all(
    ['mine.js', 'mine.mjs'].map((name) => entente('inspect', at('model'), '--plugin', at(name))),
  );
  expect(misnamed).toMatchObject({ code: 2, stderr: expect.stringContaining('End its name in .mjs') });
  expect(astray).toMatchObject({ code: 2, stderr: expect.stringContaining('where Entente is installed') });
});
