// A plugin that was installed with its own Entente, and its own zod, gives what it gives with the one that runs it.
import { execFileSync } from 'node:child_process';
import { cpSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, symlinkSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { basename, join } from 'node:path';
import { startWorker } from 'entente/client';
import { VERSION, type Plugin } from 'entente/core';
import { TrainedModel, Value } from 'entente/trainers';
import { afterAll, beforeAll, describe, expect, onTestFinished, test } from 'vitest';
import { entente, ROOT, succeed } from './support/command.js';
import {
  federation,
  historyOf,
  ISLAND_FLAGS,
  ISLANDS,
  penguins,
  recorder,
  weightsOf,
  writeJob,
} from './support/federation.js';
import { scratch } from './support/scratch.js';

const OWN = [
  ...['csv-tracker', 'fedprox', 'histogram', 'snake-and-focal', 'thaw-on-plateau'].map(
    (name) => `examples/plugins/${name}.js`,
  ),
  'examples/recordings/recordings.js',
  'test/support/every-plugin.js',
].map((path) => join(ROOT, path));
const OTHER_VERSION = '0.0.1';

let site: string;
const installed = (...parts: string[]) => join(site, 'project/node_modules', ...parts);
const copied = () => OWN.map((path) => installed('plugins', basename(path)));

beforeAll(() => {
  site = mkdtempSync(join(tmpdir(), 'entente-test-'));
  symlinkSync(join(ROOT, 'node_modules'), join(site, 'node_modules'));
  cpSync(join(ROOT, 'dist'), installed('entente/dist'), { recursive: true });
  cpSync(join(ROOT, 'node_modules/zod'), installed('zod'), { recursive: true, dereference: true });
  const manifest = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8'));
  writeFileSync(installed('entente/package.json'), JSON.stringify({ ...manifest, version: OTHER_VERSION }));
  mkdirSync(installed('plugins'));
  writeFileSync(installed('plugins/package.json'), '{ "type": "module" }');
  OWN.forEach((path, i) => cpSync(path, copied()[i]));
  writeFileSync(installed('plugins/value.js'), "export { Value } from 'entente/trainers';");
});
afterAll(() => rmSync(site, { recursive: true, force: true }));

const net = (width: number, ...more: string[]) => [
  { layer: 'Linear', out_features: width },
  ...['Snake', 'Halves', ...more].map((layer) => ({ layer })),
  { layer: 'Linear', out_features: 3 },
];
const MODEL = {
  rounds: 2,
  nn_define: net(8),
  loss: { loss_fn: 'FocalLoss' },
  optimizer: { optimizer: 'Heavy', lr: 0.1 },
};
const EVERY_KIND = {
  ...MODEL,
  nn_define: net(8, 'Rounding'),
  trainer: { name: 'my_fedprox', batch_size: 16 },
  strategy: { name: 'half_way' },
  lr_schedule: { name: 'inverse' },
  callbacks: [{ name: 'thaw_on_plateau', layers: [0] }],
};
const STAGED = { ...MODEL, trainer: { name: 'staged', batch_size: 16, cuts: [1], microbatches: 2 } };
const HISTOGRAM = { kind: 'histogram', dataset: { features: ['Body Mass (g)'] }, edges: { 'Body Mass (g)': [4000] } };
const COUNTED = { columns: { 'Body Mass (g)': { counts: [expect.any(Number), expect.any(Number)], parties: 3 } } };

describe('the library', () => {
  /** Runs `action` with the plugins of each copy, and expects the same of both. */
  async function withEach<T>(action: (plugins: Plugin[]) => Promise<T>): Promise<T> {
    const results = [];
    for (const paths of [OWN, copied()]) {
      const modules = await Promise.all(paths.map((path) => import(path)));
      results.push(await action(modules.flatMap((module) => Object.values(module).flat())));
    }
    expect(results[1]).toEqual(results[0]);
    return results[1];
  }

  test('is given classes that are not its own', async () => {
    expect((await import(installed('plugins/value.js'))).Value).not.toBe(Value);
  });

  test('trains, tracks, validates and predicts with plugins of every kind', async () => {
    const { measures } = await withEach(async (plugins) => {
      const { out, run } = federation();
      const { weights } = await run(EVERY_KIND, { plugins, validate: penguins('test'), trackers: { csv: true } });
      const model = await TrainedModel.load(out, { plugins, log: recorder() });
      onTestFinished(() => model.close());
      const measures = await model.evaluate(penguins('test'));
      return {
        weights,
        measures,
        tracked: readFileSync(
          join(
            out,
            readdirSync(out).find((name) => name.startsWith('measure-'))!,
          ),
          'utf8',
        ),
      };
    });
    expect(measures.counted).toBeGreaterThan(0);
  });

  test('trains with a graph that the plugin builds', async () => {
    await withEach(
      async (plugins) => (await federation().run({ ...MODEL, trainer: { name: 'one_step' } }, { plugins })).weights,
    );
  });

  test('trains in a pipeline', async () => {
    await withEach(async (plugins) => {
      const worker = await startWorker({
        listen: '127.0.0.1:0',
        security: { insecure: true },
        plugins,
        log: recorder(),
      });
      onTestFinished(() => worker.close());
      const workers = [{ address: worker.address, insecure: true }];
      return (await federation().run(STAGED, { plugins }, () => ({ workers }))).weights;
    });
  });

  test("charges for the plugin's loop under differential privacy", async () => {
    const job = {
      ...MODEL,
      nn_define: net(8).toSpliced(1, 1),
      trainer: EVERY_KIND.trainer,
      privacy: { noise_multiplier: 2, public_scaling: true },
    };
    const charges = await withEach(async (plugins) => {
      const { run, stateOf } = federation();
      await run(job, { plugins });
      const lines = readFileSync(join(stateOf('dream'), 'privacy-ledger.jsonl'), 'utf8')
        .trim()
        .split('\n');
      return lines.map((line) => JSON.parse(line)).map(({ rate, steps }) => ({ rate, steps }));
    });
    expect(charges).toHaveLength(2);
  });

  test('reads a data set, and takes its refusal as an expected failure', async () => {
    const tones = scratch();
    execFileSync(process.execPath, [join(ROOT, 'examples/recordings/make-tones.js'), tones]);
    const job = {
      rounds: 1,
      dataset: { name: 'recordings', length: 32, shift: 8 },
      nn_define: [{ layer: 'Flatten' }, { layer: 'Linear', out_features: 2 }],
    };
    const empty = scratch();
    const { refusal } = await withEach(async (plugins) => {
      const { weights } = await federation().run(job, { plugins }, () => ({ data: join(tones, 'train') }));
      const { code, message } = await federation()
        .run(job, { plugins, validate: empty })
        .catch((error) => error);
      return { weights, refusal: { code, message } };
    });
    expect(refusal).toEqual({ code: 'data', message: expect.stringContaining('holds no WAV file') });
  });

  test('runs a workflow', async () => {
    const outcome = await withEach(async (plugins) => {
      const { serve, party } = federation();
      const server = await serve({}, { job: { ...HISTOGRAM, parties: ISLANDS }, plugins });
      await Promise.all(ISLANDS.map((name) => party(name, { plugins }).finished));
      return server.finished;
    });
    expect(outcome).toMatchObject({ results: COUNTED });
  });

  test("says at which layer a plugin's error arose", async () => {
    const { code, message } = await withEach(async (plugins) => {
      const { code, message } = await federation()
        .run({ ...MODEL, nn_define: net(7) }, { plugins })
        .catch((error) => error);
      return { code, message: message.replace(OTHER_VERSION, VERSION) };
    });
    expect([code, message]).toEqual(['job', expect.stringMatching(/Halves.*cannot halve 7 features/)]);
  });
});

describe('the command', () => {
  const flags = (paths: string[]) => paths.flatMap((path) => ['--plugin', path]);

  test.each([
    ['parties', EVERY_KIND],
    ['workers', STAGED],
  ])("gives the same bits in simulate's %s", async (_, job) => {
    const runs = [];
    for (const paths of [OWN, copied()]) {
      const out = join(scratch(), 'run');
      const inputs = [writeJob(scratch(), job), ...ISLAND_FLAGS, '--validate', penguins('test')];
      await succeed('simulate', ...inputs, '--tracker', 'csv', '--out', out, ...flags(paths));
      runs.push({
        weights: await weightsOf(out, { last: true }),
        measures: historyOf(out).map(({ validation }) => validation),
      });
    }
    expect(runs[1]).toEqual(runs[0]);
  });

  test('simulates a workflow', async () => {
    const [job, out] = [join(scratch(), 'job.json'), join(scratch(), 'run')];
    writeFileSync(job, JSON.stringify(HISTOGRAM));
    await succeed('simulate', job, ...ISLAND_FLAGS, '--out', out, ...flags(copied()));
    expect(JSON.parse(readFileSync(join(out, 'results.json'), 'utf8'))).toMatchObject(COUNTED);
  });

  test('gives a plugin the release that is running, whichever it was installed with', async () => {
    const job = writeJob(scratch(), { ...MODEL, nn_define: net(7) });
    const { code, stderr } = await entente('check', job, '--data', penguins('dream'), ...flags(copied()));
    expect([code, stderr]).toEqual([2, expect.stringContaining(`Entente ${VERSION} cannot halve 7 features.`)]);
  });

  test('takes the errors of a CommonJS plugin as its own', async () => {
    const path = installed('plugins/common.cjs');
    writeFileSync(path, "module.exports = require('./every-plugin.js').layer;");
    const job = writeJob(scratch(), { nn_define: [{ layer: 'Linear', out_features: 3 }, { layer: 'Halves' }] });
    const { code, stderr } = await entente('check', job, '--data', penguins('dream'), '--plugin', path);
    expect([code, stderr]).toEqual([2, expect.stringMatching(/Halves\)?: Entente \S+ cannot halve 3 features/)]);
  });
});
