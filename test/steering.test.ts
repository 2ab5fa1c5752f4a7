import * as fednova from '../examples/algorithms/fednova.js';
import thawOnPlateau from '../examples/plugins/thaw-on-plateau.js';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { defineCallback, z } from 'entente/trainers';
import { describe, expect, onTestFinished, test, vi } from 'vitest';
import { readJob, SILENT } from '#core';
import { checkpointName, readCheckpoint } from '#protocol';
import { ClientSession } from '../packages/server/src/coordination/client-session.js';
import { ROOT } from './support/command.js';
import { federation, historyOf, ISLANDS, manifestOf, PENGUIN_JOB, penguins, weightsOf } from './support/federation.js';
import { runExample } from './support/manual.js';
import { pointFederation } from './support/points.js';
import { probe, PROBE } from './support/trainers.js';

const custom = (create, more) =>
  defineCallback({ name: 'custom', version: '1', settings: z.strictObject({}), create, ...more });
const CLEAR = { secure_aggregation: false };
const VALIDATED = { validate: penguins('test') };
const checkpointOf = ({ out }, round) => readCheckpoint(join(out, checkpointName(round)));

test('the example thaws layer by layer and stops, with the same bits after a restart in mid-wait', async () => {
  const job = { ...(await readJob(join(ROOT, 'examples/plugins/steering.yaml'), SILENT)), parties: ISLANDS };
  // The parties need not have the server's callbacks.
  const run = (fed, changes) =>
    fed.run({ ...job, ...changes }, { ...VALIDATED, plugins: [thawOnPlateau] }, () => ({ plugins: [] }));
  const [whole, resumed] = [await runExample('plugins/steering.yaml'), federation()];
  const history = historyOf(whole.out);
  const thawing = history.filter(({ callbacks }) => callbacks?.[0].unfreeze);
  expect(thawing).toMatchObject([
    { frozen: ['0', '2'], lr_factor: 1, callbacks: [{ callback: 'thaw_on_plateau', unfreeze: ['2'], lr_factor: 0.8 }] },
    { frozen: ['0'], lr_factor: 0.8 },
  ]);
  const reason = 'loss has levelled off with every layer training (thaw_on_plateau)';
  expect(history.at(-1).stop_reason).toBe(reason);
  expect(manifestOf(whole.out)).toMatchObject({ status: 'completed', reason });
  expect(whole.stderr).toMatch(/After round \d+, thaw_on_plateau sets its factor .* to 0.8 and unfreezes layer 2/);
  for (const text of [whole.stderr, whole.stdout]) expect(text).toContain(reason);

  await run(resumed, { rounds: thawing[1].round - 1 });
  expect((await run(resumed)).weights).toEqual(await weightsOf(whole.out));
  expect(historyOf(resumed.out)).toEqual(history);
});

describe.each([
  ['masked sums', { strategy: { name: 'fedadam' } }],
  ['compression', { strategy: { name: 'fedavgm' }, compression: 'int8', ...CLEAR }],
  ['single updates', { strategy: { name: 'krum', f: 0, m: 2 }, ...CLEAR }],
])('with %s', (_, changes) => {
  const layers = [0, 1];
  const callbacks = [
    { name: 'freeze', after: 1, layers },
    { name: 'unfreeze', after: 2, layers },
  ];
  const job = {
    rounds: 3,
    nn_define: [{ layer: 'Linear', out_features: 4 }, { layer: 'BatchNorm1d' }, { layer: 'Linear', out_features: 3 }],
    optimizer: { optimizer: 'AdamW', lr: 0.02 },
    ...changes,
  };
  const ofLayers = ({ weights, extra }) =>
    [...weights, ...extra.tensors].filter(([name]) => /(^|\/)[01]\./.test(name)).sort(([a], [b]) => (a < b ? -1 : 1));

  test("frozen layers and the server's state for them stand still, whichever side froze them", async () => {
    const [server, parties] = [federation(), federation()];
    await server.run({ ...job, callbacks });
    await parties.run({ ...job, trainer: { batch_size: 16, callbacks } });
    for (const fed of [server, parties]) {
      const [first, second, third] = await Promise.all([1, 2, 3].map((round) => checkpointOf(fed, round)));
      expect(ofLayers(second)).toEqual(ofLayers(first));
      expect(second.weights.get('2.weight')).not.toEqual(first.weights.get('2.weight'));
      expect(third.weights.get('0.weight')).not.toEqual(second.weights.get('0.weight'));
    }
    expect((await checkpointOf(parties, 3)).weights).toEqual((await checkpointOf(server, 3)).weights);
  });
});

test('a layer that the job froze is unfrozen, and one without trained weights is warned of', async () => {
  const fed = federation();
  const nn_define = [
    { layer: 'Linear', out_features: 4, frozen: true },
    { layer: 'Linear', out_features: 3 },
  ];
  const { server } = await fed.run({
    rounds: 3,
    nn_define,
    callbacks: [{ name: 'unfreeze', after: 2, layers: [0] }],
    ...CLEAR,
  });
  const [first, second, third] = await Promise.all(
    [1, 2, 3].map(async (round) => (await checkpointOf(fed, round)).weights.get('0.bias')),
  );
  expect(second).toEqual(first);
  expect(third).not.toEqual(first);
  expect(server.log.text()).toContain('nothing has trained: 0.weight and 0.bias');
});

test('layers inside a container need no quotes: 1.0 is not the whole of 1', async () => {
  const fed = federation();
  const [first, , last] = PENGUIN_JOB.nn_define;
  const nn_define = [first, { layer: 'Sequential', layers: [first, first, last] }];
  const job = { ...PENGUIN_JOB, ...CLEAR, rounds: 1, nn_define, callbacks: [{ name: 'freeze', after: 0, layers: [] }] };
  const path = join(fed.folder, 'job.yaml');
  writeFileSync(path, JSON.stringify(job).replace('[]', '[1.0, 1.1]'));
  expect((await fed.run(await readJob(path, SILENT))).last.frozen).toEqual(['1.0', '1.1']);
});

const POINTS = { a: { x: 1, y: 3, rows: 2 }, b: { x: 2, y: -2, rows: 3 } };
const gradient = ({ x, y }, w) => 2 * x * (w * x - y);
const mean = (of) => (2 * of('a') + 3 * of('b')) / 5;

test("the schedule, a party's own rate and both sides' factors multiply, also in scaffold's controls", async () => {
  const beforeRound = ({ round }) => ({ lrFactor: 1 / round });
  const beforeEpoch = ({ count }) => ({ lrFactor: count % 2 ? 1 : 0.25 });
  const site = await pointFederation(POINTS);
  const job = {
    rounds: 3,
    lr_schedule: { name: 'step', step_size: 1, gamma: 0.9 },
    party_settings: { b: { optimizer: { optimizer: 'SGD', lr: 0.02 } } },
    callbacks: [{ name: 'custom' }],
    trainer: { name: 'scaffold', batch_size: -1, local_epochs: 2, callbacks: [{ name: 'custom' }] },
  };
  const result = await site.run(job, { plugins: [custom(() => ({ beforeRound, beforeEpoch }))] });
  let w = 0;
  const controls = { a: 0, b: 0 };
  for (let round = 1; round <= 3; round++) {
    const [start, shared] = [w, mean((name) => controls[name])];
    w = mean((name) => {
      const lr = ({ a: 0.05, b: 0.02 }[name] * 0.9 ** (round - 1)) / round;
      let local = start;
      for (const factor of [1, 0.25]) local -= lr * factor * (gradient(POINTS[name], local) - controls[name] + shared);
      controls[name] += (start - local) / (1.25 * lr) - shared;
      return local;
    });
  }
  expect(result.w).toBeCloseTo(w, 5);
});

test("a party's local_steps replace the job's epochs, and FedNova counts them", async () => {
  const site = await pointFederation(POINTS);
  const trainer = { name: 'fednova', batch_size: 1, local_epochs: 2 };
  const job = {
    rounds: 1,
    trainer,
    strategy: { name: 'fednova' },
    party_settings: { a: { trainer: { local_steps: 9 } } },
    ...CLEAR,
  };
  const { last } = await site.run(job, { plugins: Object.values(fednova) });
  expect(last.measures.effective_steps).toBeCloseTo(0.4 * 9 + 0.6 * 6, 9);
});

test("the run ends when every party votes to stop, and the callbacks' state outlives a restart but not the run", async () => {
  const afterEpoch =
    (party) =>
    ({ state = 0 }) => ({ state: state + 1, stop: state + 1 >= party ? 'enough' : undefined });
  const plugins = [
    custom(({ settings }) => ({ afterEpoch: afterEpoch(settings.at) }), { settings: z.strictObject({ at: z.int() }) }),
  ];
  const trainer = (at) => ({ batch_size: 16, callbacks: [{ name: 'custom', at }] });
  const party_settings = Object.fromEntries(
    ISLANDS.map((name) => [name, { trainer: trainer(name === 'dream' ? 3 : 2) }]),
  );
  const job = { rounds: 9, party_settings };
  const fed = federation();
  await fed.run({ ...job, rounds: 1 }, { plugins });
  const { last } = await fed.run(job, { plugins });
  expect(historyOf(fed.out).map(({ stop_votes }) => stop_votes)).toEqual([undefined, 2, 3]);
  expect(last.stop_reason).toBe("every party's callbacks voted to stop");

  const warm = await fed.run(
    { ...job, ...CLEAR, initial_weights: fed.out },
    { plugins, out: join(fed.folder, 'warm') },
  );
  expect(warm.last.round).toBe(3);
});

describe('stop_on_nan', () => {
  test('at the server fails a round that would have gone on without a diverged party', async () => {
    const plugins = [
      probe(async (train, { round }, party) => ({
        ...(await train()),
        ...(round === 2 && party === 'dream' && { loss: NaN }),
      })),
    ];
    const fed = federation();
    const job = { ...PROBE, min_parties: 2, callbacks: [{ name: 'stop_on_nan' }] };
    await expect(fed.run(job, { plugins })).rejects.toMatchObject({
      code: 'diverged',
      message: expect.stringMatching(
        /Round 2 does not count: training diverged at dream\. .*lower optimizer.lr.*round 1 is kept/,
      ),
    });
    expect(manifestOf(fed.out)).toMatchObject({ status: 'failed', models: { last_1: { round: 1 } } });
  });

  test('in the trainer gives the round up at the first such epoch', async () => {
    const trainer = { batch_size: 16, local_epochs: 1e6, callbacks: [{ name: 'stop_on_nan' }] };
    const run = federation().run({ trainer, optimizer: { optimizer: 'SGD', lr: 1e30 }, ...CLEAR });
    await expect(run).rejects.toThrow(
      /does not count, because its training loss is NaN after epoch 1 \(training diverged: lower/,
    );
  });
});

test('a callback that watches a validation which the run lacks is refused before training', async () => {
  const fed = federation();
  await expect(fed.run({ callbacks: [{ name: 'early_stopping' }], ...CLEAR })).rejects.toThrow(
    /loss, but nobody has validation data/,
  );
  expect(historyOf(fed.out)).toEqual([]);
});

test('no party masks its update if one was given another rate than the rest', async () => {
  const { assign } = ClientSession.prototype;
  const spy = vi.spyOn(ClientSession.prototype, 'assign').mockImplementation(function (posting, assignment) {
    if (assignment.task?.name !== 'train' || this.party === 'dream') return assign.call(this, posting, assignment);
    const input = { ...assignment.input, steering: { ...assignment.input.steering, lrFactor: 0 } };
    return assign.call(this, posting, { ...assignment, input });
  });
  onTestFinished(() => spy.mockRestore());
  const fed = federation();
  const security = { federation: join(fed.folder, 'federation') };
  const invited = (name) => ({ target: { invite: join(security.federation, 'invites', `${name}.invite`) } });
  const job = { rounds: 1, callbacks: [{ name: 'reduce_lr_on_plateau', measure: 'train_loss' }] };
  await expect(fed.run(job, { security }, invited)).rejects.toThrow('was given another job or model');
  expect(historyOf(fed.out)).toEqual([]);
});

test('a layer that one party alone trains is warned of, and refused by a policy with min_peers', async () => {
  const calling = (name) => ({ trainer: { callbacks: [{ name, after: 0, layers: [0] }] } });
  const job = { rounds: 1, ...calling('freeze'), party_settings: { dream: calling('unfreeze') } };
  expect((await federation().run(job)).server.log.text()).toContain('Only one party trained layer 0');
  const guarded = federation().run(job, {}, (name) => (name === 'dream' ? { policy: { min_peers: 2 } } : {}));
  await expect(guarded).rejects.toMatchObject({ code: 'policy', message: expect.stringContaining('fewer peers') });
});
