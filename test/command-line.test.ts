import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { parse } from 'csv-parse/sync';
import { InferenceSession, Tensor } from 'onnxruntime-node';
import { describe, expect, test } from 'vitest';
import { expectClose } from './support/close.js';
import { entente, MAIN, ROOT, start, succeed } from './support/command.js';
import {
  federation,
  historyOf,
  ISLAND_FLAGS,
  ISLANDS,
  manifestOf,
  penguins,
  weightsOf,
  writeJob,
} from './support/federation.js';
import { runExample } from './support/manual.js';
import { scratch } from './support/scratch.js';

const wdbc = (name) => join(ROOT, 'examples/wdbc', name);
/** Each party is a process, and these two have all three species. */
const TWO_ISLANDS = ISLAND_FLAGS.slice(0, 4);
const readCsv = (path) => parse(readFileSync(path), { columns: true, bom: true });

test('the demo trains a model that no island reaches alone', async () => {
  const [, , ...words] = JSON.parse(readFileSync(join(ROOT, 'package.json'), 'utf8')).scripts.demo.split(' ');
  const out = join(scratch(), 'run');
  const { stdout, stderr } = await succeed(...words.with(words.indexOf('--out') + 1, out));
  const accuracy = (model) => Number(new RegExp(`^${model} +\\S+ +(\\S+)`, 'm').exec(stdout)[1]);
  expect(accuracy('federation')).toBeGreaterThanOrEqual(0.97);
  for (const island of ISLANDS) expect(accuracy(`${island} alone`)).toBeLessThan(0.85);
  expect(stdout).toContain(`entente predict ${out} --data`);
  expect(stderr).toMatch(/^Round 20\/20: train loss/m);
  expect(stderr).not.toContain('\x1b');
});

test("a server and three client processes train on WDBC, and plain onnxruntime gives predict's scores", async () => {
  const folder = scratch();
  const [out, onnx, predictions] = ['run', 'model.onnx', 'predictions.csv'].map((name) => join(folder, name));
  const flags = ['--out', out, '--listen', '127.0.0.1:0', '--insecure', '--validate', wdbc('test.csv')];
  const server = start(['server', wdbc('job.yaml'), ...flags, '--log-format', 'json']);
  const [, address] = await server.says(/Listening on (\S+)/);
  const own = (name) => ['--name', name, '--data', wdbc(`${name}.csv`), '--state', join(folder, name)];
  await Promise.all(
    ['east', 'north', 'south'].map((name) => succeed('client', '--server', address, '--insecure', ...own(name))),
  );
  const { code, stderr } = await server.ended;
  expect(code).toBe(0);
  const rounds = stderr
    .trim()
    .split('\n')
    .map(JSON.parse)
    .filter(({ event }) => event === 'round');
  expect(rounds).toMatchObject(historyOf(out));
  expect(rounds.at(-1).validation.auc).toBeGreaterThan(0.975);

  await Promise.all([
    succeed('predict', join(folder, 'east'), '--data', wdbc('test.csv'), '--out', predictions),
    succeed('export', out, '--format', 'onnx', '--out', onnx),
  ]);
  const rows = readCsv(wdbc('test.csv')).map((row) => Object.values(row).slice(2));
  const input = new Tensor('float32', Float32Array.from(rows.flat()), [rows.length, 30]);
  const { scores } = await (await InferenceSession.create(onnx)).run({ input });
  expectClose(
    scores.data,
    readCsv(predictions).map((row) => row.predict_score),
    1e-5,
  );

  const { out: simulated } = await runExample('wdbc/job.yaml');
  expect(await weightsOf(simulated)).toEqual(await weightsOf(out));
});

test("simulate deals one file out, and a warm start finds the parties' optimizers in the earlier run folder", async () => {
  const folder = scratch();
  const simulate = (name, changes) => {
    const job = writeJob(folder, { trainer: { shuffle: false }, ...changes }, `${name}.json`);
    return succeed(
      'simulate',
      job,
      '--data',
      penguins('test'),
      '--parties',
      '2',
      '--partition',
      'labels:2',
      '--out',
      join(folder, name),
    );
  };
  await Promise.all([simulate('whole', { rounds: 4 }), simulate('first', { rounds: 2 })]);
  await simulate('second', { rounds: 2, initial_weights: 'first' });
  expect(historyOf(join(folder, 'whole'))[0].parties).toEqual(['party-1', 'party-2']);
  expect(await weightsOf(join(folder, 'second'))).toEqual(await weightsOf(join(folder, 'whole')));
});

describe('bad input gets one message, exit 2 and no training', () => {
  async function expectRefusal(args, reason) {
    const { code, stdout, stderr } = await entente(...args);
    const errors = stderr.split('\n').filter((line) => line.startsWith('error'));
    expect({ code, stdout, errors }).toEqual({ code: 2, stdout: '', errors: [expect.stringMatching(reason)] });
    expect(stderr).not.toMatch(/^\s+at |^Round/m);
  }

  const layers = (...sizes) => ({ nn_define: sizes.map((size) => ({ layer: 'Linear', ...size })) });
  test.each([
    [
      'a misspelt key',
      { trainer: { batchsize: 8 } },
      /job\.json, line \d+: trainer: unknown key "batchsize".*"batch_size"/,
    ],
    [
      'layers that do not fit',
      layers({ out_features: 4 }, { in_features: 5, out_features: 3 }),
      /job\.json.*layer 1 .*5.*4/,
    ],
    ['a net with too few outputs', layers({ out_features: 2 }), /2.*3 classes|3 classes.*2/],
    ['a missing label column', { dataset: { label: 'Speices' } }, /\.csv.*"Speices".*"Species"/],
  ])('%s', async (_, changes, reason) => {
    const folder = scratch();
    await expectRefusal(['simulate', writeJob(folder, changes), ...TWO_ISLANDS, '--out', join(folder, 'run')], reason);
  });

  test('a port in use', async () => {
    const site = federation();
    const { address } = await site.serve();
    const flags = ['--out', join(site.folder, 'second'), '--listen', address, '--insecure'];
    await expectRefusal(['server', writeJob(site.folder), ...flags], /the port is in use/);
  });

  test("an --out with someone's files in it", async () => {
    const folder = scratch();
    mkdirSync(join(folder, 'run'));
    writeFileSync(join(folder, 'run', 'job.json'), 'mine');
    await expectRefusal(
      ['simulate', writeJob(folder), ...TWO_ISLANDS, '--out', join(folder, 'run')],
      /already holds "job.json"/,
    );
    expect(readdirSync(join(folder, 'run'))).toEqual(['job.json']);
  });

  test('a plugin that is not there, and a wrong command line', async () => {
    await expectRefusal(['status', '.', '--plugin', 'no-such-plugin'], /no-such-plugin is neither/);
    await expectRefusal(['client', '--data', 'a', '--state', 'b', '--server', 'c:1'], /--invite FILE/);
    await expectRefusal(['simulate', 'job.json', '--party', 'a='], /NAME=VALUE/);
  });
});

describe.skipIf(process.platform === 'win32')('a simulation', () => {
  test.each(['SIGINT', 'SIGTERM'])('stops cleanly on %s, and status says so', async (signal) => {
    const folder = scratch();
    const out = join(folder, 'run');
    const run = start(['simulate', writeJob(folder, { rounds: 1e6 }), ...TWO_ISLANDS, '--out', out]);
    await run.says(/^Round 3/m);
    run.child.kill(signal);
    expect(await run.ended).toMatchObject({ code: 1, stderr: expect.stringMatching(/error: .*again to resume\.\n$/) });
    const status = JSON.parse((await succeed('status', out, '--json')).stdout);
    expect(status).toMatchObject({ status: 'stopped', round: historyOf(out).length });
  });

  test('that runs out of disk space keeps what it saved, and resumes to the same bits', async () => {
    const site = federation();
    const job = { rounds: 20, optimizer: { optimizer: 'SGD', lr: 0.1 } };
    const args = [
      'simulate',
      writeJob(site.folder, job),
      ...ISLAND_FLAGS,
      '--validate',
      penguins('test'),
      '--out',
      site.out,
    ];
    // No file may pass 8 blocks, which a log does in mid-run.
    const limited = spawnSync('sh', ['-c', 'ulimit -f 8; exec "$@"', 'sh', process.execPath, MAIN, ...args], {
      encoding: 'utf8',
    });
    expect(limited).toMatchObject({ status: 1, stderr: expect.stringMatching(/error: No space is left to write/) });
    const { status, models } = manifestOf(site.out);
    expect([status, existsSync(join(site.out, models.last_1.checkpoint))]).toEqual(['stopped', true]);
    expect((await succeed(...args)).stderr).toContain(`Resuming after round ${models.last_1.round}.`);
    const unbroken = federation();
    await unbroken.run(job, { validate: penguins('test') });
    expect(historyOf(site.out)).toEqual(historyOf(unbroken.out));
  });
});
