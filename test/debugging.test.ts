import { existsSync, readdirSync, readFileSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { unzipSync } from 'fflate';
import { describe, expect, onTestFinished, test } from 'vitest';
import { startWorker } from 'entente/client';
import { floatsOf } from 'entente/core';
import { defineTrainer, z } from 'entente/trainers';
import { expectClose } from './support/close.js';
import { federation, historyOf, recorder } from './support/federation.js';
import { runExample } from './support/manual.js';
import { scratch } from './support/scratch.js';

/** The arrays of an `.npz` file, each as a flat list. */
function readNpz(path) {
  const arrays = {};
  for (const [entry, bytes] of Object.entries(unzipSync(readFileSync(path)))) {
    const [name, file] = [entry.slice(0, -'.npy'.length), Buffer.from(bytes)];
    const numbers = 10 + file.readUInt16LE(8);
    const [, kind, width] = /'descr': '<(.)(\d+)'/.exec(file.toString('latin1', 0, numbers));
    const values = [...new (kind === 'f' ? Float32Array : Int32Array)(new Uint8Array(file.subarray(numbers)).buffer)];
    const textAt = (_, row) => String.fromCodePoint(...values.slice(row * width, (row + 1) * width).filter(Boolean));
    arrays[name] = kind === 'U' ? Array.from({ length: values.length / width }, textAt) : values;
  }
  return arrays;
}

/** Row `rN` is the point x = N / 8, y = x + 1. */
const ROWS = Array.from({ length: 12 }, (_, row) => `r${row},${row / 8},${row / 8 + 1}`);
const line = (more) => ({ layer: 'Linear', out_features: 1, bias: false, ...more });
const JOB = {
  parties: ['north'],
  rounds: 2,
  task: 'regression',
  nn_define: [line(), line()],
  loss: { loss_fn: 'MSELoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1 },
  trainer: { batch_size: 4 },
  dataset: { label: 'y', scale: 'none' },
  secure_aggregation: false,
};
const DUMP = { layers: [0, 1], parameters: [0, '1.weight'] };

async function run(changes, options = {}) {
  const site = federation();
  const data = join(site.folder, 'north.csv');
  writeFileSync(data, `id,x,y\n${ROWS.join('\n')}\n`);
  const server = await site.serve({ ...JOB, ...changes }, { plugins: options.plugins });
  const party = site.party('north', { data, ...options });
  const [{ checkpoint }, { models }] = await Promise.all([server.finished, party.finished]);
  const folder = join(models ?? site.folder, 'dump');
  const names = existsSync(folder) ? readdirSync(folder).sort() : [];
  const dumps = names.map((name) => readNpz(join(folder, name)));
  return { site, folder, names, dumps, weights: checkpoint?.weights, log: party.log.text() };
}

/** The net is b·a·x under a squared error, so all of a whole batch's dump follows from its ids and weights. */
function expectByHand(dump) {
  const [[a], [b], rows] = [dump['0.weight'], dump['1.weight'], dump.id.length];
  const x = dump.id.map((id) => Number(id.slice(1)) / 8);
  const error = x.map((value) => b * a * value - (value + 1));
  const slope = error.reduce((sum, value, row) => sum + (2 * value * x[row]) / rows, 0);
  const expected = {
    label: x.map((value) => value + 1),
    loss: error.map((value) => value ** 2),
    batch_loss: [error.reduce((sum, value) => sum + value ** 2 / rows, 0)],
    '0.output': x.map((value) => a * value),
    '1.output': x.map((value) => b * a * value),
    '1.output.grad': error.map((value) => (2 * value) / rows),
    '0.output.grad': error.map((value) => (2 * b * value) / rows),
    '0.weight.grad': [b * slope],
    '1.weight.grad': [a * slope],
  };
  for (const [name, values] of Object.entries(expected)) expectClose(dump[name], values, 1e-5, name);
}

/** Each dumped gradient is the one that SGD stepped on. */
function expectSteps({ dumps, weights }, name) {
  const after = [...dumps.slice(1).map((dump) => dump[name]), floatsOf(weights, name)];
  for (const [i, dump] of dumps.entries()) {
    const stepped = dump[name].map((value, at) => value - 0.1 * dump[`${name}.grad`][at]);
    expectClose(after[i], stepped, 1e-5, `${name} after dump ${i}`);
  }
}

describe('dump', () => {
  const NOISY = { nn_define: [line({ out_features: 6 }), { layer: 'Dropout', p: 0.5 }, line()] };

  test('holds outputs, gradients and parameters by row id, at the party alone', async () => {
    const result = await run({ dump: { ...DUMP, steps: 3 } });
    const { site, folder, names, dumps } = result;
    expect(names.at(-1)).toBe('round-000002-step-000003.npz');
    expect(dumps.map(({ round, step }) => `${round}.${step}`).join(' ')).toBe('1.1 1.2 1.3 2.1 2.2 2.3');
    expect(new Set(dumps.slice(0, 3).flatMap(({ id }) => id)).size).toBe(12);
    dumps.forEach(expectByHand);
    expectSteps(result, '0.weight');
    expect(statSync(join(folder, names[0])).mode & 0o777).toBe(0o600);
    expect(readdirSync(site.out, { recursive: true }).filter((name) => /dump|npz/.test(name))).toEqual([]);
  });

  test('samples the same steps for the same seed, and changes no bit of the model', async () => {
    const job = { ...NOISY, trainer: { batch_size: 4, local_epochs: 4 } };
    const dump = { layers: [1], steps: 2, rows: 2 };
    const [first, again] = [await run({ ...job, dump }), await run({ ...job, dump })];
    expect(first.dumps.map(({ id }) => id.length)).toEqual([2, 2, 2, 2]);
    expect(again.dumps).toEqual(first.dumps);
    expect((await run({ ...job, dump, seed: 7 })).names).not.toEqual(first.names);
    expect(first.weights).toEqual((await run(job)).weights);
  });

  test.each(['fedavg', 'pipeline'])('shows the masks that %s trains with', async (name) => {
    const worker = await startWorker({ listen: '127.0.0.1:0', security: { insecure: true }, log: recorder() });
    onTestFinished(() => worker.close());
    const staged = name === 'pipeline' && { cuts: [1], microbatches: 2 };
    const trainer = { name, batch_size: 8, local_epochs: 2, ...staged };
    const workers = staged ? [{ address: worker.address, insecure: true }] : [];
    const result = await run({ ...NOISY, trainer, dump: { parameters: [0, 2], steps: 99 } }, { workers });
    expect(result.dumps).toHaveLength(8);
    for (const tensor of ['0.weight', '2.weight']) expectSteps(result, tensor);
  });

  test('shows the weights that a trainer with a loop of its own is given', async () => {
    const create = () => ({ train: async ({ weights }) => ({ weights, loss: 1 }) });
    const idle = defineTrainer({ name: 'idle', version: '1', settings: z.strictObject({}), create });
    const { dumps } = await run({ trainer: { name: 'idle' }, dump: { ...DUMP, rows: 5 } }, { plugins: [idle] });
    expect(dumps.map(({ step, id }) => [...step, id.length])).toEqual([
      [0, 5],
      [0, 5],
    ]);
    dumps.forEach(expectByHand);
  });

  test('shows the weights that were sent under privacy, whose batches are secret', async () => {
    const privacy = { epsilon: 8, delta: 1e-3, max_grad_norm: 1 };
    const { dumps } = await run({ rounds: 1, privacy, dump: DUMP });
    expect(dumps.flatMap(({ step }) => step)).toEqual([0]);
    dumps.forEach(expectByHand);
  });

  test("gives way to the party's policy, oldest files first", async () => {
    const job = { dump: { ...DUMP, steps: 3 } };
    const small = await run(job, { policy: { max_dump_megabytes: 0.008 } });
    expect(small.names).toEqual(['round-000002-step-000002.npz', 'round-000002-step-000003.npz']);
    // What a party will not write cannot stop it either.
    const none = await run({ rounds: 1, dump: { ...DUMP, max_megabytes: 1e-6 } }, { policy: { dump: false } });
    expect(none.names).toEqual([]);
    expect(none.log).toMatch(/none is written: this party's policy does not allow it/);
  });

  test("shares the policy's limit among a search's configurations", async () => {
    const search = { space: { 'optimizer.lr': [0.1, 0.05] } };
    const { site } = await run(
      { rounds: 1, search, dump: { ...DUMP, steps: 3 } },
      { policy: { max_dump_megabytes: 0.008 } },
    );
    const written = readdirSync(site.stateOf('north'), { recursive: true }).filter((name) => name.endsWith('.npz'));
    expect(written.map((name) => name.slice(name.indexOf('configs'))).sort()).toEqual(
      [0, 1].map((number) => join('configs', String(number), 'dump', 'round-000001-step-000003.npz')),
    );
  });

  test.each([
    [{ layers: [2] }, /dump.layers: the net has no "2"/],
    [{ parameters: ['0.wieght'] }, /The nearest is "0.weight"/],
    [{ steps: 2 }, /list its layers, parameters or both/],
  ])('%j is refused', async (dump, message) => {
    await expect(run({ dump })).rejects.toThrow(message);
  });
});

/** A trace's spans by `party/lane`. Each lane does one thing at a time. */
function lanesOf(path) {
  const { traceEvents } = JSON.parse(readFileSync(path, 'utf8'));
  const named = (kind) => traceEvents.filter(({ name }) => name === kind);
  const lanes = named('thread_name').map(({ pid, tid, args }) => {
    const spans = traceEvents.filter((event) => event.ph === 'X' && event.pid === pid && event.tid === tid);
    expect(spans.filter(({ ts, dur }, i) => dur < 0 || ts + dur > (spans[i + 1]?.ts ?? Infinity))).toEqual([]);
    return [`${named('process_name').find((event) => event.pid === pid).args.name}/${args.name}`, spans];
  });
  return Object.fromEntries(lanes);
}

const namesOf = (spans) => [...new Set(spans.map(({ name }) => name))];

describe('--profile', () => {
  test("shows a party's tasks, reading, compiling and running", async () => {
    const profile = join(scratch(), 'new folder', 'trace.json');
    const { weights } = await run({}, { profile });
    const lanes = lanesOf(profile);
    expect(lanes['north/tasks'].filter(({ name }) => name === 'train').map(({ args }) => args.round)).toEqual([1, 2]);
    expect(namesOf(lanes['north/tasks'])).toContain('wait for the server');
    expect(namesOf(lanes['north/data'])).toEqual(['read']);
    const runs = lanes['north/runtime'].filter(({ name }) => name === 'run');
    expect(lanes['north/data'].length).toBeGreaterThanOrEqual(runs.length);
    expect(namesOf(lanes['north/runtime'])).toEqual(['compile', 'run']);
    expect(weights).toEqual((await run({})).weights);
  });

  test('names a file that cannot be written', async () => {
    const profile = scratch();
    await expect(run({}, { profile })).rejects.toThrow(profile);
  });

  test("shows each stage's work and waiting in the example, whose workers simulate starts", async () => {
    const { out, at } = await runExample('pipeline/job.yaml', { rounds: 2 });
    const profile = at('runs/trace.json');
    expect(historyOf(out).at(-1).validation.accuracy).toBeGreaterThan(0.9);
    const stages = Object.entries(lanesOf(profile)).filter(([lane]) => lane.startsWith('north/stage'));
    expect(stages.map(([lane]) => lane.replace(/\d+$/, 'N')).sort()).toEqual([
      'north/stage 2 at 127.0.0.1:N',
      'north/stage N',
    ]);
    const [own, remote] = stages.map(([, spans]) => spans.filter(({ name }) => name === 'forward'));
    for (const [, spans] of stages)
      expect(namesOf(spans)).toEqual(expect.arrayContaining(['forward', 'backward', 'step', 'wait']));
    expect(own.slice(0, 5).map(({ args }) => args.microbatch)).toEqual([1, 2, 3, 4, 1]);
    expect(remote).toHaveLength(own.length);
    expect(readdirSync(out, { recursive: true }).filter((name) => name.endsWith('.npz'))).toHaveLength(6);
  });
});
