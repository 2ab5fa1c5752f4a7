import { copyFileSync, cpSync, readdirSync, readFileSync, rmSync, statSync, truncateSync } from 'node:fs';
import { basename, join } from 'node:path';
import { openModel } from 'entente/core';
import { describe, expect, test } from 'vitest';
import { tensorsDigest } from '#core';
import { checkpointName, readCheckpoint, writeCheckpoint } from '#protocol';
import { entente } from './support/command.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, weightsOf } from './support/federation.js';
import { scratch } from './support/scratch.js';

const dense = (size, more) => ({ layer: 'Linear', out_features: size, ...more });
const WIDTH = 256;
const FROZEN_BYTES = 4 * WIDTH * WIDTH;
const BODY = { layer: 'Sequential', frozen: true, layers: [dense(WIDTH), { layer: 'ReLU' }, dense(WIDTH)] };
const JOB = { nn_define: [BODY, dense(3)], ema: { decay: 0.5 }, validation: { share: 0.3 } };

const digestOf = async (model, choice) => tensorsDigest(await weightsOf(model, choice));
const filesIn = (folder) => readdirSync(folder, { recursive: true }).map((name) => join(folder, name));
const frozenFileOf = (out) => join(out, manifestOf(out).models.last_1.frozen_weights);

/** How many files of at least the frozen layers' size take room, apart from exports. */
function copiesIn(folder) {
  const stats = filesIn(folder).flatMap((path) => (path.endsWith('.onnx') ? [] : statSync(path)));
  return new Set(stats.filter(({ size }) => size >= FROZEN_BYTES).map(({ ino }) => ino)).size;
}

test('the server and each party store frozen layers once, and the audit log names the whole model', async () => {
  const site = federation();
  const held = [];
  const server = await site.serve({ ...JOB, rounds: 6, keep_last: 6 });
  for (const { log } of ISLANDS.map((name) => site.party(name)))
    log.on(/own validation/, () => held.push(statSync(join(site.out, 'unvalidated.entente')).size));
  const { checkpoint } = await server.finished;
  expect(held).toHaveLength(18);
  expect(Math.max(...held)).toBeLessThan(FROZEN_BYTES / 10);
  const model = tensorsDigest(checkpoint.weights);
  for (const folder of [site.out, ...ISLANDS.map(site.stateOf)]) {
    expect(copiesIn(folder)).toBe(1);
    expect(await digestOf(folder, { last: true })).toBe(model);
    expect(readFileSync(join(folder, 'audit.jsonl'), 'utf8')).toContain(model);
  }
  const average = await weightsOf(site.out, { ema: true });
  expect(average.get('0.0.weight')).toEqual(checkpoint.weights.get('0.0.weight'));
  expect(average.get('1.weight')).not.toEqual(checkpoint.weights.get('1.weight'));
});

test('a copied folder, an export and a warm start have the whole model, and a lone checkpoint names what it lacks', async () => {
  const [site, elsewhere] = [federation(), scratch()];
  const at = (name) => join(elsewhere, name);
  const { weights } = await site.run({ ...JOB, rounds: 2 });
  const last = manifestOf(site.out).models.last_1;
  const frozen = basename(last.frozen_weights);
  cpSync(site.out, at('copy'), { recursive: true });
  copyFileSync(join(site.out, last.checkpoint), at('lone.entente'));
  rmSync(site.out, { recursive: true });

  const predict = (model) => entente('predict', model, '--data', penguins('test'));
  const lone = await predict(at('lone.entente'));
  expect(lone.code).toBe(2);
  expect(lone.stderr).toContain(`${at(frozen)}, which is missing`);
  await entente('export', at('copy'), '--last', '--out', at('whole.entente'));
  await entente('export', at('whole.entente'), '--out', at('whole.onnx'));
  expect(readFileSync(at('whole.onnx')).equals(readFileSync(join(at('copy'), last.onnx)))).toBe(true);
  expect(await digestOf(at('whole.entente'))).toBe(tensorsDigest(weights));

  copyFileSync(join(at('copy'), last.frozen_weights), at(frozen));
  const [split, whole] = await Promise.all([predict(at('lone.entente')), predict(at('whole.entente'))]);
  expect(split.code).toBe(0);
  expect(split.stdout).toBe(whole.stdout);
  const warm = federation();
  await warm.run({ ...JOB, rounds: 1, initial_weights: at('lone.entente') });
  expect(JSON.parse(readFileSync(join(warm.out, 'run.json'))).job.initial_weights).toBe(
    `sha256:${tensorsDigest(weights)}`,
  );
});

describe('a run goes on with the same bits', () => {
  const wholeCheckpoints = async (out) => {
    for (const path of filesIn(out).filter((name) => name.endsWith('.entente')))
      await writeCheckpoint(path, await readCheckpoint(path));
    rmSync(frozenFileOf(out));
  };

  test.each([
    ['after a restart', () => undefined, false],
    ['from checkpoints that each hold all the weights', wholeCheckpoints, false],
    ['after its frozen weights were deleted', (out) => rmSync(frozenFileOf(out)), true],
    ['after they were damaged', (out) => truncateSync(frozenFileOf(out), 5000), true],
  ])('%s', async (_, change, restores) => {
    const [whole, resumed] = [federation(), federation()];
    await Promise.all([whole.run(JOB), resumed.run({ ...JOB, rounds: 2 })]);
    await change(resumed.out);
    const { server } = await resumed.run(JOB);
    expect(server.log.text().includes('The same frozen weights were made again')).toBe(restores);
    expect(server.log.text()).toContain('Resuming after round 2');
    expect(historyOf(resumed.out)).toEqual(historyOf(whole.out));
    for (const choice of [{ last: true }, { ema: true }])
      expect(await digestOf(resumed.out, choice)).toBe(await digestOf(whole.out, choice));
  });
});

test("frozen weights that the job can no longer give stop the server, until a party's copy is put back", async () => {
  const [earlier, site] = [federation(), federation()];
  await earlier.run({ nn_define: [{ ...BODY, frozen: false }, dense(3)], rounds: 1 });
  const job = { ...JOB, initial_weights: earlier.out };
  await site.run({ ...job, rounds: 2 });
  const file = frozenFileOf(site.out);
  rmSync(file);
  expect((await site.run({ ...job, rounds: 2 })).server.log.text()).toContain('made again');

  rmSync(file);
  rmSync(earlier.out, { recursive: true });
  const before = filesIn(site.out);
  await expect(site.serve(job)).rejects.toThrow(`${file}, which is missing`);
  expect(filesIn(site.out)).toEqual(before);
  copyFileSync(
    filesIn(site.stateOf('dream')).find((path) => basename(path) === basename(file)),
    file,
  );
  expect((await site.run(job)).checkpoint.round).toBe(4);
});

test('a moving average that is set aside with a damaged round still opens by itself', async () => {
  const site = federation();
  await site.run({ ...JOB, rounds: 3 });
  const average = await digestOf(site.out, { ema: true });
  truncateSync(join(site.out, checkpointName(3)), 100);
  await site.run({ ...JOB, rounds: 3 });
  rmSync(join(site.out, 'checkpoints'), { recursive: true });
  expect(await digestOf(join(site.out, 'superseded/1', checkpointName(3, { ema: true })))).toBe(average);
});

test.each(['hopping', 'federated'])(
  "a search's configurations share them (%s), and each folder opens by itself",
  async (mode) => {
    const [site, next] = [federation(), federation()];
    const search = { method: 'grid', mode, space: { 'optimizer.lr': [0.01, 0.02, 0.03] } };
    const job = { ...JOB, secure_aggregation: false, rounds: 2, search };
    await site.run({ ...job, rounds: 1 });
    // The damage is in every configuration's folder at once.
    truncateSync(frozenFileOf(site.out), 5000);
    await site.run(job);
    await next.run({ ...job, rounds: 3, search: { ...search, warm_start: site.out } }, {}, (name) => ({
      state: site.stateOf(name),
    }));
    for (const { out } of [site, next]) expect(copiesIn(out)).toBe(1);
    expect(statSync(frozenFileOf(next.out)).size).toBeGreaterThan(FROZEN_BYTES);
    for (const number of ['0', '1']) rmSync(join(next.out, 'configs', number), { recursive: true });
    rmSync(site.out, { recursive: true });
    expect((await openModel(join(next.out, 'configs/2'), { last: true })).checkpoint.round).toBe(3);
  },
);
