import pytorch from './fixtures/pytorch.json';
import { describe, expect, onTestFinished, test } from 'vitest';
import { z } from 'zod';
import { floatTensor, NO_EXTRA_DATA, parseJob, SILENT } from '#core';
import { pattern, runtime } from '../../../engine/src/testing/compute.js';
import { createRegistry } from '../built-ins.js';
import { defineLayer } from '../model/layer-plugin.js';
import { datasetOf, expectClose, modelOf, patternWeights } from '../testing/models.js';
import { openTrainer } from '../training/local-trainer.js';
import { TrainingLoop } from '../training/loop.js';
import { defineTrainer } from '../training/plugin.js';
import { loopSettings } from '../training/settings.js';
import { CallbackList } from './callback-list.js';
import { planCallbacks } from './entries.js';
import { CALLBACK_VOTES } from './freeze-scope.js';
import { defineCallback } from './plugin.js';

const dense = (width, more) => ({ layer: 'Linear', out_features: width, ...more });
const JOB = {
  rounds: 9,
  nn_define: [dense(2), { layer: 'Tanh' }, dense(1)],
  loss: { loss_fn: 'MSELoss' },
  optimizer: { optimizer: 'SGD', lr: 0.05 },
};
const ROWS = { x: pattern([6, 3], 0), y: pattern([6, 1], 1) };
const custom = (hooks, more) =>
  defineCallback({ name: 'custom', version: '1', settings: z.strictObject({}), create: () => hooks, ...more });

/** A party's trainer. Each call of `next` is its next round, from what the last one returned. */
async function partyOf(given, { plugins = [], data = datasetOf(ROWS), validation } = {}) {
  const job = parseJob({ ...JOB, ...given });
  const model = modelOf(job.nn_define, [3], { shape: [1] }, { plugins });
  const options = { job, model, data, validation, runtime, registry: createRegistry(plugins), party: 'a', log: SILENT };
  const trainer = await openTrainer(options);
  onTestFinished(() => trainer.close());
  const start = patternWeights(model);
  let last = { round: 0, weights: start, optimizerState: new Map(), state: NO_EXTRA_DATA };
  const next = async (changes, charge) => {
    const usual = { received: NO_EXTRA_DATA, share: 1, signal: new AbortController().signal, progress() {} };
    const request = { ...last, ...usual, round: last.round + 1, ...changes };
    const result = await trainer.train(request, charge);
    const { weights, optimizerState, state = last.state } = result;
    last = { round: request.round, weights, optimizerState, state };
    return { ...result, tally: [...(result.extras.get(CALLBACK_VOTES)?.data ?? [])] };
  };
  return { start, next };
}

/** What one callback at the server does after each of these validations. `undefined` is a round without one. */
async function judged(entry, validations) {
  const job = parseJob({ ...JOB, callbacks: [entry] });
  const setup = { side: 'server', model: modelOf(JOB.nn_define, [3], { shape: [1] }), job, log: SILENT, atFirst: [] };
  const panel = new CallbackList(planCallbacks(job, 'server', createRegistry()), setup);
  const verdicts = [{ state: panel.first }];
  for (const [i, validation] of validations.entries()) {
    const facts = { round: i + 1, count: i + 1, lr: 0.5, measures: panel.measuresOf({}, validation) };
    verdicts.push(await panel.call('afterRound', verdicts.at(-1).state, facts));
  }
  return verdicts
    .slice(1)
    .map(({ state, actions }) => ({ lr: 0.5 * state.callbacks[0].lr_factor, stop: actions[0]?.stop }));
}

test.each(pytorch.plateaus)(
  "reduce_lr_on_plateau gives PyTorch's rates with $settings",
  async ({ settings, values, rates }) => {
    const rounds = await judged(
      { name: 'reduce_lr_on_plateau', ...settings },
      values.map((loss) => ({ loss })),
    );
    expectClose(
      rounds.map(({ lr }, i) => lr / rates[i]),
      rates.map(() => 1),
      1e-12,
    );
  },
);

describe('early_stopping', () => {
  const stopsIn = async (settings, validations) =>
    1 + (await judged({ name: 'early_stopping', patience: 2, ...settings }, validations)).findIndex(({ stop }) => stop);
  const losses = (...values) => values.map((loss) => loss && { loss });

  test('counts measured rounds since the last improvement by more than min_delta', async () => {
    expect(await stopsIn({}, losses(5, 6, 4, 4, 4.5, 1))).toBe(5);
    expect(await stopsIn({}, losses(5, undefined, 6, undefined, undefined, 7))).toBe(6);
    expect(await stopsIn({}, losses(5, 4.9, 4.8, 4.7))).toBe(0);
    expect(await stopsIn({ min_delta: 0.25 }, losses(5, 4.9, 4.8, 4.7))).toBe(3);
    expect(await stopsIn({ min_delta: 0.15 }, losses(5, 4.9, 4.8, 4.7))).toBe(0);
  });

  test("goes by the measure's own direction, and takes a broken validation for no improvement", async () => {
    const rising = [1, 2, 3, 4].map((r2) => ({ loss: 1, r2 }));
    expect(await stopsIn({ measure: 'r2' }, rising)).toBe(0);
    expect(await stopsIn({ measure: 'r2', mode: 'min' }, rising)).toBe(3);
    expect(await stopsIn({ measure: 'r2' }, [rising[0], { rows: 3 }, { rows: 3 }])).toBe(3);
  });
});

describe('freezing', () => {
  const nn_define = [dense(2, { frozen: true }), { layer: 'Tanh' }, dense(1)];
  const trainer = { batch_size: 3, shuffle: false, clip_grad_norm: 1.5 };
  const timetable = [
    ['unfreeze', 2],
    ['freeze', 4],
    ['unfreeze', 5],
  ].map(([name, after]) => ({ name, after, layers: [0] }));
  const expectWeights = (actual, expected) => {
    for (const [name, values] of Object.entries(expected)) expectClose(actual.get(name).data, values, 2e-6, name);
  };

  test.each(pytorch.freezing)(
    "by the party is PyTorch's requires_grad with $optimizer.optimizer",
    async ({ optimizer, weights }) => {
      const plugins = [custom({ afterEpoch: ({ count }) => (count === 3 ? { lrFactor: 0.5 } : undefined) })];
      const callbacks = [...timetable, { name: 'custom' }];
      const party = await partyOf(
        { nn_define, optimizer, trainer: { ...trainer, local_epochs: 2, callbacks } },
        { plugins },
      );
      const rounds = [await party.next(), await party.next(), await party.next()];
      expect(rounds[0].weights.get('0.weight')).toEqual(party.start.get('0.weight'));
      expect(rounds.map(({ tally }) => tally)).toEqual([
        [0, 0],
        [0, 1],
        [0, 1],
      ]);
      expectWeights(rounds[2].weights, weights);
    },
  );

  test('by the server is too, and the party cannot undo it', async () => {
    const { optimizer, weights } = pytorch.freezing[1];
    const callbacks = [
      { name: 'freeze', after: 0, layers: [0] },
      { name: 'unfreeze', after: 0, layers: [0] },
    ];
    const party = await partyOf({
      nn_define,
      optimizer,
      trainer: { ...trainer, callbacks },
      callbacks: [{ name: 'elsewhere', layers: [0] }],
    });
    let result;
    for (let round = 1; round <= 6; round++)
      result = await party.next({
        adjustments: { lrFactor: round >= 4 ? 0.5 : 1, frozen: [3, 4, 6].includes(round) ? [] : ['0'] },
      });
    expectWeights(result.weights, weights);
    expect(['0.bias.step', 'step'].map((name) => result.optimizerState.get(name).data[0])).toEqual([6n, 12n]);
  });

  test('that is lifted by a warm start leaves the layer its own count of steps', async () => {
    const { optimizer } = pytorch.freezing[1];
    const adjustments = await partyOf({ nn_define, optimizer, trainer: { ...trainer, callbacks: timetable } });
    const [frozen, open] = [await partyOf({ nn_define, optimizer, trainer }), await partyOf({ optimizer, trainer })];
    await frozen.next();
    const { weights, optimizerState } = await frozen.next();
    await open.next({ weights, optimizerState });
    for (let round = 1; round < 4; round++) await adjustments.next();
    expect((await open.next()).weights).toEqual((await adjustments.next()).weights);
  });

  test("a container stops its layers' running statistics, whatever a trainer's hooks do", async () => {
    const decaying = defineTrainer({
      name: 'decaying',
      version: '1',
      settings: loopSettings,
      create(setup) {
        const weights = (_, step) =>
          new Map(setup.model.trainable.map(({ name }) => [name, step.weights.get(name).mul(0.9)]));
        return new TrainingLoop(setup, { weights });
      },
    });
    const block = defineLayer({
      name: 'Block',
      version: '1',
      settings: z.strictObject({}),
      children: () => [dense(2), { layer: 'BatchNorm1d' }],
      forward: (x, { inner }) => inner(x),
      freezes: true,
      callback: ({ layers }) => ({ afterEpoch: () => ({ freeze: layers }) }),
    });
    const party = await partyOf(
      { nn_define: [{ layer: 'Block' }, dense(1)], trainer: { name: 'decaying' } },
      { plugins: [decaying, block] },
    );
    const [first, second] = [await party.next(), await party.next()];
    const moved = (a, b) => [...a.keys()].filter((name) => String(a.get(name).data) !== String(b.get(name).data));
    expect(moved(party.start, first.weights)).toContain('0.1.running_mean');
    expect(moved(first.weights, second.weights)).toEqual(['1.weight', '1.bias']);
  });
});

describe('local_steps', () => {
  async function batchesOf(trainer, rounds) {
    const rows = datasetOf({ x: pattern([7, 3], 0), y: pattern([7, 1], 1) });
    const read = [];
    const data = { ...rows, expect: (positions) => read.at(-1).push(...positions) };
    const party = await partyOf({ trainer: { batch_size: 2, ...trainer } }, { data });
    for (const round of rounds) {
      read.push([]);
      await party.next({ round });
    }
    return read;
  }

  test('go on where the last round left off, whichever rounds the party sat out', async () => {
    expect(await batchesOf({ local_steps: 3, shuffle: false }, [1, 3, 8])).toEqual([
      [0, 1, 2, 3, 4, 5],
      [6, 0, 1, 2, 3],
      [4, 5, 6, 0, 1],
    ]);
  });

  test.each([3, 12])('of %i give every row its turn, in a new order each pass', async (steps) => {
    const all = (await batchesOf({ local_steps: steps }, [1, 2, 4, 7])).flat();
    const passes = [0, 7, 14].map((from) => all.slice(from, from + 7));
    for (const pass of passes) expect(pass.toSorted()).toEqual([0, 1, 2, 3, 4, 5, 6]);
    expect(new Set(passes.map(String)).size).toBe(3);
  });

  test("have the mean over all the round's rows as train_loss, and are observed one by one", async () => {
    const party = await partyOf({ trainer: { batch_size: 4, local_steps: 3 } });
    const [steps, epochs] = [[], []];
    const observer = {
      steps: ({ firstStep, losses, lr }) => losses.forEach((loss, i) => steps.push({ step: firstStep + i, loss, lr })),
      epoch: (report) => epochs.push(report),
    };
    await party.next();
    const { loss } = await party.next({ observer });
    expect(steps).toMatchObject([4, 5, 6].map((step) => ({ step, lr: 0.05 })));
    expect(loss).toBeCloseTo((2 * steps[0].loss + 4 * steps[1].loss + 2 * steps[2].loss) / 8, 12);
    expect(epochs).toEqual([{ round: 2, epoch: 1, lastStep: 6, loss, lr: 0.05 }]);
  });
});

describe('in the trainer', () => {
  test.each([
    [{ stop: 'enough' }, 1],
    [{ endRound: true }, 0],
  ])('%o ends the round, and holds for that round only', async (decision, vote) => {
    const counts = [];
    const plugins = [custom({ afterEpoch: ({ count }) => (counts.push(count) === 2 ? decision : undefined) })];
    const party = await partyOf({ trainer: { local_epochs: 3, callbacks: [{ name: 'custom' }] } }, { plugins });
    expect([(await party.next()).tally, [...counts]]).toEqual([[vote], [1, 2]]);
    expect([(await party.next()).tally, counts]).toEqual([[0], [1, 2, 3, 4, 5]]);
  });

  test("a watched measure is taken on the party's validation rows after each epoch", async () => {
    // Training on these labels' opposites makes every epoch worse than the first.
    const flipped = (shift) => datasetOf({ ...ROWS, y: floatTensor(new Array(6).fill(shift), [6, 1]) });
    const trainer = { local_epochs: 9, callbacks: [{ name: 'early_stopping', measure: 'mae', patience: 2 }] };
    const party = await partyOf({ trainer }, { data: flipped(5), validation: flipped(-5) });
    const { optimizerState, tally } = await party.next();
    expect([optimizerState.get('step').data[0], tally]).toEqual([3n, [1]]);
  });

  test.each([
    [{ lrFactor: -1 }, /trainer.callbacks\[0\], afterEpoch: lrFactor/],
    [{ lr: 1 }, /unknown key "lr"/],
    [{ state: { best: Infinity } }, /state cannot be saved/],
    [{ state: new Map() }, /state cannot be saved/],
    [{ freeze: ['0'] }, /may not freeze or unfreeze the layer "0"/],
  ])('the decision %o is refused', async (decision, message) => {
    const party = await partyOf(
      { trainer: { callbacks: [{ name: 'custom' }] } },
      { plugins: [custom({ afterEpoch: () => decision })] },
    );
    await expect(party.next()).rejects.toThrow(message);
  });

  test('a trainer that passes over callbacks or frozen layers is found out', async () => {
    const create = () => ({
      train: async ({ weights }) => ({ loss: 1, weights: new Map([...weights, ['0.bias', floatTensor([9, 9], [2])]]) }),
    });
    const plugins = [defineTrainer({ name: 'deaf', version: '1', settings: loopSettings, create })];
    const own = await partyOf({ trainer: { name: 'deaf', callbacks: [{ name: 'stop_on_nan' }] } }, { plugins });
    await expect(own.next()).rejects.toThrow('"deaf" runs no callbacks');
    const told = await partyOf(
      { trainer: { name: 'deaf' }, callbacks: [{ name: 'freeze', after: 0, layers: [0] }] },
      { plugins },
    );
    await expect(told.next({ adjustments: { lrFactor: 1, frozen: ['0'] } })).rejects.toThrow(
      'changes "0.bias", which a callback has frozen',
    );
  });
});

test.each([
  [[], { lrFactor: 0.5, frozen: [] }, 'a factor of 0.5'],
  [[{ name: 'early_stopping' }], { lrFactor: 0, frozen: [] }, 'a factor of 0'],
  [[{ name: 'reduce_lr_on_plateau' }], { lrFactor: 2, frozen: [] }, 'a factor of 2'],
  [[{ name: 'elsewhere' }], { lrFactor: NaN, frozen: [] }, 'a factor of NaN'],
  [[{ name: 'elsewhere', layers: [0] }], { lrFactor: 1, frozen: ['2'] }, 'the layer "2"'],
])('a party refuses what the callbacks %j cannot ask', async (callbacks, adjustments, fault) => {
  const party = await partyOf({ callbacks });
  await expect(party.next({ adjustments })).rejects.toMatchObject({
    code: 'protocol',
    message: expect.stringContaining(fault),
  });
});

const PRIVATE = { privacy: { noise_multiplier: 1 } };

test.each([
  [{ local_steps: 2, local_epochs: 1 }, /local_steps: it counts a round in steps, and local_epochs/],
  [{ local_steps: 2, total_epochs: 3 }, /and total_epochs in epochs/],
  [{ callbacks: [{ name: 'early_stop' }] }, /callbacks\[0\].name: .*early_stopping/],
  [{ callbacks: [{ name: 'early_stopping', patients: 1 }] }, /unknown key "patients"/],
  [{ callbacks: [{ name: 'early_stopping', measure: 'auc' }] }, /cannot rank models by "auc"/],
  [{ callbacks: [{ name: 'early_stopping' }] }, /validation's loss, but a party has no validation data/],
  [{ callbacks: [{ name: 'early_stopping', layers: [0] }] }, /freezes nothing/],
  [{ callbacks: [{ name: 'freeze', after: 1 }] }, /needs layers/],
  [{ callbacks: [{ name: 'freeze', after: 1, layers: [3] }] }, /has no layer "3"/],
  [{ callbacks: [{ name: 'freeze', after: 1, layers: [1] }] }, /"1" \(Tanh\) has no weights/],
  [{ callbacks: [{ name: 'unfreeze', after: 1, layers: [0] }] }, /"0" is never frozen/],
  [{}, /^callbacks\[0\].layers: "0" is never frozen/, { callbacks: [{ name: 'unfreeze', after: 1, layers: [0] }] }],
  [
    { callbacks: [{ name: 'unfreeze', after: 1, layers: [0] }] },
    /^trainer.callbacks\[0\].layers: "0" is never frozen/,
    { callbacks: [{ name: 'freeze', after: 5, layers: [0] }], nn_define: [dense(2, { frozen: true }), dense(1)] },
  ],
  [{ callbacks: [{ name: 'custom' }] }, /neither beforeEpoch nor afterEpoch/],
  [{ callbacks: [{ name: 'convergence', rule: 'abs' }] }, /withheld under privacy/, PRIVATE],
  [{ callbacks: [{ name: 'early_stopping' }] }, /nothing without noise may steer/, PRIVATE],
  [
    { callbacks: [{ name: 'unfreeze', after: 1, layers: [0] }] },
    /can unfreeze: .*BatchNorm1d.*privacy cannot/,
    { ...PRIVATE, nn_define: [{ layer: 'BatchNorm1d', frozen: true }, dense(1)] },
  ],
  [
    { callbacks: [{ name: 'unfreeze', after: 1, layers: [0] }] },
    /both personal and frozen/,
    { nn_define: [dense(2, { frozen: true, personal: true }), dense(1)] },
  ],
])('the trainer settings %j are refused', async (trainer, message, more) => {
  await expect(partyOf({ trainer, ...more }, { plugins: [custom({ afterRound() {} })] })).rejects.toThrow(message);
});

describe('under privacy', () => {
  /** Pays with one key, and notes what was charged. */
  const payer = () => {
    const charges = [];
    return {
      charges,
      charge: async (cost, inputs) => (
        charges.push({ ...cost, inputs }),
        { key: new Uint8Array(32), noise: cost.noise }
      ),
    };
  };

  test('callbacks see no loss, the observer does, and a round that ends early is paid in full', async () => {
    const [seen, observed] = [[], []];
    const afterEpoch = ({ measures, count }) => (
      seen.push(measures),
      count === 1 ? { freeze: ['0'] } : { endRound: true }
    );
    const trainer = { batch_size: 3, local_epochs: 3, callbacks: [{ name: 'custom', layers: [0] }] };
    const party = await partyOf({ ...PRIVATE, trainer }, { plugins: [custom({ afterEpoch }, { freezes: true })] });
    const { charges, charge } = payer();
    const { optimizerState } = await party.next({ observer: { epoch: ({ loss }) => observed.push(loss > 0) } }, charge);
    expect([seen, observed, charges[0].steps]).toEqual([[{}, {}], [true, true], 6]);
    expect(['0.weight.step', 'step'].map((name) => optimizerState.get(name).data[0])).toEqual([2n, 4n]);
  });

  test("the noise's key is bound to the rate, the frozen layers and the callbacks' state", async () => {
    const plugins = [custom({ afterEpoch: () => ({ state: 1 }) })];
    const job = {
      ...PRIVATE,
      trainer: { local_steps: 2, batch_size: 2, callbacks: [{ name: 'custom' }] },
      callbacks: [{ name: 'elsewhere', layers: [0] }],
    };
    const party = await partyOf(job, { plugins });
    const { charges, charge } = payer();
    const again = { round: 1, weights: party.start, optimizerState: new Map(), state: NO_EXTRA_DATA };
    const { state } = await party.next(again, charge);
    const changes = [
      {},
      { state },
      { adjustments: { lrFactor: 0.5, frozen: [] } },
      { adjustments: { lrFactor: 1, frozen: ['0'] } },
    ];
    for (const change of changes) await party.next({ ...again, ...change }, charge);
    expect(charges[1]).toEqual({ ...charges[0], rate: 1 / 3, steps: 2 });
    expect(new Set(charges.map(({ inputs }) => inputs)).size).toBe(4);
  });
});
