import ort from 'onnxruntime-node';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { openModel } from 'entente/core';
import { TrainedModel } from 'entente/trainers';
import { describe, expect, test } from 'vitest';
import { Random, SILENT } from '#core';
import { openData } from '#data';
import { createRegistry } from '#trainers';
import { entente, ROOT, succeed } from './support/command.js';
import { federation, manifestOf } from './support/federation.js';
import { scratch } from './support/scratch.js';

const given = (name, file) => join(ROOT, 'test/cases', name, file);
const JOB = {
  rounds: 2,
  nn_define: [{ layer: 'Linear', out_features: 1 }],
  loss: { loss_fn: 'BCEWithLogitsLoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1 },
};

function write(folder, name, text) {
  writeFileSync(join(folder, name), text);
  return join(folder, name);
}

/** Each of `columns` gives a row's cell, from its number and a draw between 0 and 1. */
function table(folder, name, { rows = 60, ...columns }) {
  const draws = Array.from(new Random(1, name).permutation(rows), (rank) => rank / rows);
  const all = { glucose: (_, draw) => 4 + 4 * draw, y: (i) => (i >> 1) % 2, ...columns };
  const lines = draws.map((draw, i) => Object.values(all).map((cell) => cell(i, draw)));
  return write(folder, `${name}.csv`, [Object.keys(all), ...lines].join('\n'));
}

const cycle =
  (...values) =>
  (i) =>
    values[i % values.length];
const MG = { glucose: (_, draw) => (4 + 4 * draw) * 18 };

/** Plays a job in this process. `sites` has each party's file or columns, and `formats` its flags. */
async function play(sites, { dataset = {}, formats = {}, folder = scratch(), ...job } = {}) {
  const { serve, party, out } = federation(folder);
  const server = await serve({ ...JOB, parties: Object.keys(sites), dataset: { label: 'y', ...dataset }, ...job });
  const parties = Object.entries(sites).map(([name, columns]) => [
    name,
    party(name, { data: typeof columns === 'string' ? columns : table(folder, name, columns), format: formats[name] }),
  ]);
  const failure = await server.failure;
  await Promise.all(parties.map(([, { failure }]) => failure));
  const checkpoint = failure ? undefined : (await server.finished).checkpoint;
  return {
    failure,
    checkpoint,
    server,
    out,
    logs: Object.fromEntries(parties.map(([name, { log }]) => [name, log.text()])),
  };
}

async function scoresOf(run, path, options) {
  const model = await TrainedModel.load(run, { log: SILENT });
  const scores = [];
  for await (const { score } of model.predict(path, options)) scores.push(score);
  await model.close();
  return scores;
}

describe('categories-disjoint', () => {
  const [job, north, south] = ['job.yaml', 'north.csv', 'south.csv'].map((file) => given('categories-disjoint', file));
  test('stops, and the advice of either kind gives one model, which predict and the export recode for', async () => {
    const folder = scratch();
    const { code, stderr } = await entente(
      'simulate',
      job,
      '--party',
      north,
      '--party',
      south,
      '--out',
      join(folder, 'run'),
    );
    expect([code, stderr]).toEqual([
      2,
      expect.stringContaining('"F" and "M" at north, but "Female" and "Male" at south'),
    ]);
    expect(stderr).toContain('recode: { sex: { Female: F, Male: M } }');
    expect(stderr).toContain('--data-format recode.sex=Female:F,Male:M');

    const recode = { Female: 'F', Male: 'M' };
    const format = { 'recode.sex': 'Female:F,Male:M' };
    const byJob = await play({ north, south }, { dataset: { recode: { sex: recode } } });
    const byFlag = await play({ north, south }, { formats: { south: format } });
    expect(byJob.checkpoint.weights).toEqual(byFlag.checkpoint.weights);

    const short = write(folder, 'short.csv', readFileSync(south, 'utf8').replaceAll(/(M)ale|(F)emale/g, '$1$2'));
    const wanted = await scoresOf(byFlag.out, short);
    expect(await scoresOf(byJob.out, south)).toEqual(wanted);
    expect(await scoresOf(byFlag.out, south, { format })).toEqual(wanted);

    const { preprocessing } = JSON.parse(readFileSync(join(byJob.out, 'inference_config.json'), 'utf8'));
    expect(preprocessing.columns[1]).toMatchObject({ categories: ['F', 'M'], recode });
    const session = await ort.InferenceSession.create(join(byJob.out, manifestOf(byJob.out).models.best.onnx));
    const { scores } = await session.run({
      age: new ort.Tensor(Float64Array.of(30, 31)),
      sex: new ort.Tensor('string', ['male', 'F']),
    });
    expect([...scores.data]).toEqual(wanted.slice(0, 2).map((score) => expect.closeTo(score, 5)));
  });

  test('a simulation gives one party its own flags', async () => {
    const flags = ['--party', north, '--party', south, '--party-format', 'south:recode.sex=Male:M,Female:F'];
    const out = join(scratch(), 'run');
    await succeed('simulate', job, ...flags, '--out', out);
    expect((await openModel(out)).checkpoint.meta.schema.columns[1].categories).toEqual(['F', 'M']);
  });

  test('classes stop a run too, and are recoded', async () => {
    const sites = { a: { y: cycle('no', 'yes') }, b: { y: cycle('no', 'yes') }, c: { y: cycle('0.0', '1.0') } };
    expect((await play(sites)).failure.message).toContain('"no" and "yes" at a and b, but "0" and "1" at c');
    const { checkpoint } = await play(sites, { dataset: { recode: { y: { 0: 'no', 1: 'yes' } } } });
    expect(checkpoint.meta.schema.classes.toSorted()).toEqual(['no', 'yes']);
  });

  test('a party with too many values to name any stops the run, and one whose values are rare does not', async () => {
    const withCodes = (count) =>
      play({ a: { code: cycle('k0', 'k1') }, b: { code: (i) => `k${i % count}`, rows: 100 } });
    expect((await withCodes(25)).failure.message).toContain(
      '"code" has many values that are not among its categories at b',
    );
    expect((await withCodes(15)).failure).toBeUndefined();
  });

  test.each([
    ['a declared list', { sex: cycle('Mann', 'Frau') }, { categories: { sex: ['M', 'F'] } }],
    ['half of a declared list', { sex: cycle('M', 'Female') }, { categories: { sex: ['M', 'F'] } }],
  ])('%s that misses a party’s cells stops the run, and its values stay there', async (_, b, dataset) => {
    const sites = { a: { sex: cycle('M', 'F') }, b };
    const { failure, logs } = await play(sites, { dataset });
    expect(failure.message).toContain('"sex" has many values that are not among its categories at b');
    expect(failure.message).not.toMatch(/Frau|Female/);
    expect(logs.b).toMatch(/Frau|recode.sex=Female:F/);
    expect((await play(sites, { dataset: { ...dataset, accept_differences: ['sex'] } })).failure).toBeUndefined();
  });
});

test('label-trailing-dot: the message names the nearest class and recode, which mends it', async () => {
  const [job, data] = ['job.yaml', 'test.csv'].map((file) => given('label-trailing-dot', file));
  const { code, stderr } = await entente('check', job, '--data', data);
  expect([code, stderr]).toEqual([
    2,
    expect.stringMatching(/"low\." .*The nearest is "low".*recode: \{ y: \{ "low\.": low/),
  ]);
  const dataset = { name: 'table', classes: ['low', 'high'], recode: { y: { 'low.': 'low', 'high.': 'high' } } };
  const source = await openData(dataset, createRegistry([]), {
    path: data,
    labels: 'classes',
    purpose: 'evaluate',
    log: SILENT,
  });
  expect(source.description.classes).toEqual(['high', 'low']);
});

describe('recode', () => {
  const open = (columns, dataset, format) =>
    openData({ name: 'table', ...dataset }, createRegistry([]), {
      path: table(scratch(), 'a', columns),
      labels: 'classes',
      purpose: 'train',
      format,
      log: SILENT,
    });
  const named = async (...request) => (await open(...request)).description.columns[1].categories;
  const onto = (to, values) => Object.fromEntries(values.map((value) => [value, to]));

  test("a job's cannot pad a rare value, while a party's own edits its file", async () => {
    const illness = (i) => (i < 9 ? 'gout' : i === 9 ? 'leprosy' : 'flu');
    expect(await named({ illness }, { recode: { illness: { gout: 'x', leprosy: 'x', flu: 'cold' } } })).toEqual([
      'cold',
    ]);
    expect(await named({ illness }, { recode: { illness: { leprosy: 'flu.' } } })).toEqual(['flu']);
    expect(await named({ illness }, {}, { 'recode.illness': 'gout:x,leprosy:x' })).toEqual(['flu', 'x']);
  });

  test("a job's cannot make categories or classes of an identifier", async () => {
    const name = (i) => `p${i}`;
    const recode = onto(
      'others',
      Array.from({ length: 59 }, (_, i) => name(i)),
    );
    await expect(open({ name }, { recode: { name: recode } })).rejects.toThrow('like an identifier');
    await expect(open({ y: name }, { recode: { y: recode } })).rejects.toThrow('like an identifier');
  });

  test('twins at one party are refused, unless they are recoded or listed', async () => {
    const risk = (i) => (i === 0 ? 'low.' : cycle('low', 'high')(i));
    await expect(open({ risk })).rejects.toThrow('has both "low" and "low."');
    expect(await named({ risk }, { recode: { risk: { 'low.': 'low' } } })).toEqual(['high', 'low']);
    expect(await named({ risk }, { categories: { risk: ['low', 'low.', 'high'] } })).toEqual(['high', 'low']);
  });

  test('takes numbers, NA and values with commas', async () => {
    expect(await named({ sex: cycle(1, 2) }, { recode: { SEX: { 1: 'M', 2: 'F' } } })).toEqual(['F', 'M']);
    expect(await named({ area: cycle('NA', 'EU') }, { recode: { area: { NA: 'America' } } })).toEqual([
      'America',
      'EU',
    ]);
    expect(await named({ c: cycle('"a,b"', 'c') }, {}, { 'recode.c': '{"a,b":"d"}' })).toEqual(['c', 'd']);
    const { description } = await open({ smokes: cycle('ja', 'nein') }, {}, { 'recode.smokes': 'ja:1,nein:0' });
    expect(description.columns[1].kind).toBe('number');
  });

  test.each([
    [{ recode: { sx: { a: 'b' } } }, {}, '"sx", which is neither a feature nor the label'],
    [{ recode: { sex: { M: '' } } }, {}, 'dataset.missing'],
    [{}, { 'recode.sx': 'a:b' }, 'there is no column "sx"'],
    [{}, { 'recode.sex': 'M' }, 'OLD:NEW'],
    [{}, { recode: 'M:F' }, 'name the column'],
    [{}, { 'convert.glucose': '18' }, 'a formula such as'],
    [{}, { 'convert.glucose': 'x/0' }, 'a formula such as'],
    [{}, { 'convert.sex': 'x*2' }, 'have no unit'],
  ])('refuses %j %j', async (dataset, format, message) => {
    await expect(open({ sex: cycle('M', 'F') }, dataset, format)).rejects.toThrow(message);
  });
});

describe('another unit', () => {
  const sites = { a: {}, b: {}, c: MG };

  test('stops a masked run without a mean leaving, and a converted column then gives the right scaling', async () => {
    const options = { folder: scratch(), secure_aggregation: true };
    const { failure, logs, server } = await play(sites, options);
    expect(failure).toMatchObject({
      code: 'data',
      message: expect.stringMatching(/"glucose" seems to be in another unit at .*c\./),
    });
    expect(failure.message).toContain('accept_differences: ["glucose"]');
    expect(logs.c).toContain('a mean of 107 and a deviation of 20.8 here, but a mean of 5.97');
    expect(failure.message + server.log.text()).not.toMatch(/\b107\b|5\.97/);

    const shifted = { ...sites, a: { glucose: (_, draw) => 5 + 4 * draw } };
    const { checkpoint } = await play(shifted, { ...options, formats: { c: { 'convert.glucose': 'x/18' } } });
    expect(checkpoint.meta.schema.columns[0].mean).toBeCloseTo(4 + (4 * 29.5) / 60 + 1 / 3, 8);
  });

  test('is accepted by name, and a placeholder only gets a note', async () => {
    expect((await play(sites, { dataset: { accept_differences: ['y'] } })).failure).toBeDefined();
    expect((await play(sites, { dataset: { accept_differences: ['Glucose'] } })).failure).toBeUndefined();
    const { failure, logs } = await play({ a: {}, b: { glucose: () => 0 } });
    expect([failure, logs.b]).toEqual([undefined, expect.stringContaining('"glucose" is 0 in every row here')]);
  });

  test("is found against a declared scaling and a checkpoint's, and in a label", async () => {
    const scaling = { glucose: { mean: 6, deviation: 1.5 } };
    expect((await play({ b: MG, c: MG }, { dataset: { scaling } })).failure.message).toContain(
      'another unit at b and c',
    );
    const folder = scratch();
    await play({ a: {}, b: {} }, { folder });
    expect((await play({ a: {}, c: MG }, { initial_weights: join(folder, 'run') })).failure.message).toContain(
      'unit at c',
    );
    const regression = { loss: { loss_fn: 'MSELoss' }, dataset: { label_scale: 'standard' } };
    const { failure } = await play({ a: { y: (i) => 60 + i }, b: { y: (i) => (60 + i) * 2.2 } }, regression);
    expect(failure.message).toContain('"y" seems to be in another unit');
  });

  test('keeps out a party that joins late, until the job accepts it, which a run under way allows', async () => {
    const { folder, serve, party } = federation();
    const join = (name) => party(name, { data: table(folder, name, sites[name]) });
    const job = {
      ...JOB,
      parties: ['a', 'c'],
      min_parties: 1,
      round_timeout: 0.5,
      secure_aggregation: false,
      dataset: { label: 'y' },
    };
    const first = await serve({ ...job, rounds: 1e6 });
    join('a');
    await first.log.says(/^Round 1\b/);
    expect((await join('c').failure).message).toContain('a mean of 107');
    await first.log.says(/c cannot take part: its column "glucose" seems to be in another unit/);
    await first.stop();
    const second = await serve({ ...job, rounds: 1e6, dataset: { label: 'y', accept_differences: ['glucose'] } });
    join('c');
    await second.log.says(/^c joined/);
    expect(second.log.text()).toContain('Resuming after round');
  });
});
