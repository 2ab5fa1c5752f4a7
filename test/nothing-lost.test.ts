// Files go missing and disks fill up. No command may answer that by erasing what is left.
import { createHash } from 'node:crypto';
import {
  cpSync,
  existsSync,
  mkdirSync,
  mkdtempSync,
  readdirSync,
  readFileSync,
  rmSync,
  statSync,
  truncateSync,
  writeFileSync,
} from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { openModel } from 'entente/core';
import { afterAll, describe, expect, test } from 'vitest';
import { checkpointName } from '#protocol';
import { entente, ROOT, start, succeed } from './support/command.js';
import {
  federation,
  historyOf,
  ISLAND_FLAGS,
  manifestOf,
  penguins,
  weightsOf,
  writeJob,
} from './support/federation.js';
import { scratch } from './support/scratch.js';

const SEARCH = { rounds: 2, search: { method: 'grid', mode: 'federated', space: { 'optimizer.lr': [0.02, 0.001] } } };
const remove = (...path) => rmSync(join(...path), { recursive: true });

function contentsOf(folder) {
  const files = readdirSync(folder, { recursive: true }).filter((name) => statSync(join(folder, name)).isFile());
  const digestOf = (name) =>
    createHash('sha256')
      .update(readFileSync(join(folder, name)))
      .digest('hex');
  return Object.fromEntries(files.map((name) => [name, digestOf(name)]));
}

const played = new Map();
afterAll(() => played.forEach((folder) => rmSync(folder, { recursive: true })));

/** A federation that has completed the job, which is played only once. */
async function completed(job = {}) {
  const key = JSON.stringify(job);
  if (!played.has(key)) {
    played.set(key, mkdtempSync(join(tmpdir(), 'entente-test-')));
    await federation(played.get(key)).run(job);
  }
  const folder = scratch();
  cpSync(played.get(key), folder, { recursive: true });
  return federation(folder);
}

async function expectRefusedUntouched(site, job, message) {
  const before = contentsOf(site.out);
  await expect(site.serve(job)).rejects.toThrow(message);
  expect(contentsOf(site.out)).toEqual(before);
}

describe('a finished run without its checkpoints', () => {
  test('is untouched by server and simulate, and its exports stand in for them', async () => {
    const { folder, out } = await completed();
    const predict = ['predict', out, '--data', penguins('test')];
    const { stdout: predictions } = await succeed(...predict);
    remove(out, 'checkpoints');
    const before = contentsOf(out);
    const job = writeJob(folder);
    for (const args of [
      ['server', job, '--listen', '127.0.0.1:0', '--insecure'],
      ['simulate', job, ...ISLAND_FLAGS],
    ]) {
      const { code, stderr } = await entente(...args, '--out', out);
      expect([code, stderr]).toEqual([2, expect.stringMatching(/a completed run of 4 rounds.*Nothing was changed/)]);
    }
    expect(await succeed(...predict)).toMatchObject({ stdout: predictions, stderr: expect.stringMatching(/\.onnx/) });
    expect(contentsOf(out)).toEqual(before);
  });

  test('gives the same weights as before, as a model and as the start of another run', async () => {
    const nn_define = [{ layer: 'BatchNorm1d' }, { layer: 'Linear', out_features: 3 }];
    const job = { nn_define, rounds: 2, ema: { decay: 0.5 }, trainer: { batch_size: -1 } };
    const site = await completed(job);
    const choices = [{}, { best: true }, { ema: true }];
    const floats = async (choice) =>
      [...(await weightsOf(site.out, choice))].filter(([, { dtype }]) => dtype === 'float32');
    const before = await Promise.all(choices.map(floats));
    remove(site.out, 'checkpoints');
    expect(await Promise.all(choices.map(floats))).toEqual(before);
    await site.run({ ...job, initial_weights: site.out }, { out: join(site.folder, 'next') });

    truncateSync(join(site.out, 'exports/round-000002.onnx'), 900);
    await expect(openModel(site.out)).rejects.toThrow(/round-000002.onnx is damaged/);
    remove(site.out, 'exports');
    await expect(openModel(site.out)).rejects.toThrow(/are gone, and no export stands in/);
  });

  test.each([
    ['more rounds', ['checkpoints'], { rounds: 9 }],
    ['another job', ['checkpoints'], { seed: 7 }],
    ['a search', ['checkpoints'], SEARCH],
    ['only its last checkpoint gone', [checkpointName(4)], {}],
    ['only its history left', ['checkpoints', 'exports', 'train_result.json'], {}],
    ['only its exports left', ['checkpoints', 'history.jsonl', 'train_result.json'], {}],
    ['only its manifest left', ['checkpoints', 'history.jsonl', 'exports'], {}],
  ])('is untouched with %s', async (_, gone, job) => {
    const site = await completed();
    for (const name of gone) remove(site.out, name);
    await expectRefusedUntouched(site, job, /round-000004.entente is gone/);
  });

  test('is untouched if 0.1.0 wrote it, also when it was only half way', async () => {
    const site = federation();
    cpSync(join(ROOT, 'test/compatibility/fixtures/0.1.0/runs/private'), site.out, { recursive: true });
    writeFileSync(join(site.out, 'lock'), '');
    remove(site.out, 'checkpoints');
    await expectRefusedUntouched(site, {}, /holds a run of 2 rounds/);
  });
});

test('a run without its run.json is untouched', async () => {
  const site = await completed();
  remove(site.out, 'run.json');
  await expectRefusedUntouched(site, {}, /is not a run folder/);
});

test('exports outlive older checkpoints that were deleted, and the manifest still names them', async () => {
  const site = await completed();
  const [{ models }, exports] = [manifestOf(site.out), contentsOf(join(site.out, 'exports'))];
  for (const round of [1, 2, 3]) remove(site.out, checkpointName(round));
  await (
    await site.serve()
  ).finished;
  expect([manifestOf(site.out).models, contentsOf(join(site.out, 'exports'))]).toEqual([models, exports]);
});

test('the results of rounds that run again are set aside', async () => {
  const site = await completed();
  const before = contentsOf(site.out);
  truncateSync(join(site.out, checkpointName(4)), 100);
  await (await site.serve()).stop();
  expect(historyOf(site.out)).toHaveLength(3);
  const kept = ['history.jsonl', 'train_result.json', 'report.html', 'exports/round-000004.onnx'];
  expect(contentsOf(join(site.out, 'superseded/1'))).toEqual(
    Object.fromEntries(kept.map((name) => [name, before[name]])),
  );
  await site.run();
  expect(contentsOf(site.out)).toMatchObject({ 'history.jsonl': before['history.jsonl'] });
});

describe('a finished search', () => {
  test.each([
    [['configs/0/checkpoints', 'configs/1/checkpoints'], SEARCH, /round-000002.entente is gone/],
    [['configs/0/checkpoints', 'configs/1/checkpoints'], {}, /a run of another job/],
    [['configs/1/checkpoints'], { ...SEARCH, rounds: 3 }, /round-000002.entente is gone/],
    [['configs'], SEARCH, /is gone or empty/],
    [['configs'], {}, /a run of another job/],
  ])('without %j is untouched', async (gone, job, message) => {
    const site = await completed(SEARCH);
    for (const name of gone) remove(site.out, name);
    await expectRefusedUntouched(site, job, message);
  });

  test("does without a loser's checkpoints, and is a model without its winner's", async () => {
    const site = await completed(SEARCH);
    remove(site.out, 'configs/1/checkpoints');
    const before = contentsOf(join(site.out, 'configs/1'));
    const { checkpoint } = await (await site.serve(SEARCH)).finished;
    expect(contentsOf(join(site.out, 'configs/1'))).toEqual(before);
    remove(site.out, 'configs/0/checkpoints');
    expect(await weightsOf(site.out)).toEqual(checkpoint.weights);
  });
});

const exportConfig = (run, file) =>
  entente('export', run, '--out', join(scratch(), 'model.onnx'), '--inference-config', file, '--force');

test("--force replaces the user's own file in a run folder, and none of the run's", async () => {
  const { out } = await completed();
  writeFileSync(join(out, 'predictions.csv'), 'old');
  // Only a binary model's run writes one.
  writeFileSync(join(out, 'exports/round-000001.json'), '{}');
  const { 'predictions.csv': old, ...before } = contentsOf(out);
  const predict = (name) => ['predict', out, '--data', penguins('test'), '--out', join(out, name), '--force'];
  const results = await Promise.all([
    entente(...predict(checkpointName(1))),
    entente(...predict('train.log')),
    exportConfig(out, join(out, 'exports/round-000001.json')),
    entente('export', out, '--out', join(out, 'exports/round-000001.onnx'), '--force'),
  ]);
  for (const { stderr } of results) expect(stderr).toMatch(/not even --force replaces it/);
  await succeed(...predict('predictions.csv'));
  expect(contentsOf(out)).toEqual({ ...before, 'predictions.csv': expect.not.stringMatching(old) });
});

test("--force replaces none of a state folder's files", async () => {
  const [{ out }, state] = [await completed(), scratch()];
  const names = ['party.json', 'consent/given.json', 'identity/party.key', 'worker-keys/worker.key'];
  for (const name of names) {
    mkdirSync(dirname(join(state, name)), { recursive: true });
    writeFileSync(join(state, name), 'kept');
  }
  const before = contentsOf(state);
  const results = await Promise.all(names.map((name) => exportConfig(out, join(state, name))));
  for (const { stderr } of results) expect(stderr).toMatch(/not even --force replaces it/);
  expect(contentsOf(state)).toEqual(before);
});

test.each([
  ['a run', { rounds: 4 }, ['.']],
  ['a search', { ...SEARCH, rounds: 4 }, ['.', 'configs/0', 'configs/1']],
])('%s on a disk that fills up says that it stopped, and the same command resumes it', async (_, job, folders) => {
  const site = federation();
  const args = ['simulate', writeJob(site.folder, job), ...ISLAND_FLAGS, '--out', site.out];
  const env = {
    ...process.env,
    NODE_OPTIONS: `--import ${join(ROOT, 'test/support/full-disk.js')}`,
    FULL_AT: checkpointName(3),
  };
  const { code, stderr } = await start(args, { env }).ended;
  expect([code, stderr]).toEqual([1, expect.stringMatching(/error: No space is left/)]);
  for (const folder of folders.map((name) => join(site.out, name)).filter(existsSync)) {
    expect(manifestOf(folder)).toMatchObject({
      status: 'stopped',
      done_flag: true,
      reason: expect.stringMatching(/No space/),
    });
  }
  await succeed(...args);
  expect([manifestOf(site.out).status, existsSync(join(site.out, '.reserve'))]).toEqual(['completed', false]);
});
