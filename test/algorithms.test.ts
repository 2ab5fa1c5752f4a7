import { rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { createRegistry } from '#trainers';
import { STRATEGIES } from '../packages/workflows/src/training/strategies/built-ins.js';
import { expectClose } from './support/close.js';
import { federation, historyOf } from './support/federation.js';
import { pointFederation } from './support/points.js';

const SETTINGS = { krum: { f: 0, m: 2 }, trimmed_mean: { trim: 0.34 } };
const NET = [{ layer: 'Linear', out_features: 4 }, { layer: 'BatchNorm1d' }, { layer: 'Linear', out_features: 3 }];

describe.each(STRATEGIES)('the strategy $name', ({ name, needs }) => {
  const job = { nn_define: NET, rounds: 3, strategy: { name, ...SETTINGS[name] }, secure_aggregation: false };

  test('gives the same bits after a stop and resume, and the same model from a secure sum', async () => {
    const [whole, resumed] = [await federation().run(job), federation()];
    await resumed.run({ ...job, rounds: 1 });
    const { checkpoint } = await resumed.run(job);
    expect([checkpoint.weights, checkpoint.extra]).toEqual([whole.weights, whole.checkpoint.extra]);

    const secure = federation().run({ ...job, secure_aggregation: true });
    if (needs) return expect(secure).rejects.toThrow(/needs single updates/);
    for (const tensor of ['0.weight', '1.running_var', '2.bias']) {
      expectClose((await secure).weights.get(tensor).data, whole.weights.get(tensor).data, 1e-4, tensor);
    }
  });
});

const POINTS = { a: { x: 1, y: 3, rows: 2 }, b: { x: 2, y: -2, rows: 3 }, c: { x: 0.5, y: 4, rows: 7 } };
const gradient = ({ x, y }, w) => 2 * x * (w * x - y);

test('fedprox adds mu x (weights - global) to each gradient', async () => {
  const site = await pointFederation({ a: POINTS.a });
  const { w } = await site.run({
    rounds: 1,
    trainer: { name: 'fedprox', mu: 4, batch_size: 1 },
    secure_aggregation: false,
  });
  // The first step goes to 0.3, where the gradient is -5.4 + 4 x 0.3.
  expect(w).toBeCloseTo(0.3 + 0.05 * 4.2, 6);
});

describe('scaffold', () => {
  const JOB = { rounds: 5, trainer: { name: 'scaffold', batch_size: -1, local_epochs: 3 } };
  const EVERYONE = Object.keys(POINTS);

  /** The paper's option II, for the parties that counted in each round, from `w` and with all controls zero. */
  function byHand(rounds, { w = 0, weighted = true, roster = EVERYONE } = {}) {
    const controls = {};
    const share = (name) => (weighted ? POINTS[name].rows : 1);
    const mean = (names, of) =>
      names.reduce((sum, name) => sum + share(name) * of(name), 0) / names.reduce((sum, name) => sum + share(name), 0);
    for (const parties of rounds) {
      const seen = Object.keys(controls);
      const shared = seen.length && (mean(seen, (name) => controls[name]) * seen.length) / roster.length;
      const start = w;
      w = mean(parties, (name) => {
        const own = controls[name] ?? 0;
        let local = start;
        for (let step = 0; step < 3; step++) local -= 0.05 * (gradient(POINTS[name], local) - own + shared);
        controls[name] = own - shared + (start - local) / (3 * 0.05);
        return local;
      });
    }
    return w;
  }
  const countedIn = (out) => historyOf(out).map(({ parties }) => parties);

  test.each([
    [true, 1, true],
    [false, 1, false],
    [true, 0.6, true],
    [false, 0.6, true],
    [true, 0.3, false],
  ])('follows the paper (weighted: %s, fraction: %s, secure: %s)', async (weighted, fraction, secure_aggregation) => {
    const site = await pointFederation(POINTS);
    const { w } = await site.run({ ...JOB, strategy: { weighted }, fraction, secure_aggregation });
    expect(w).toBeCloseTo(byHand(countedIn(site.out), { weighted }), 5);
  });

  test('reaches the optimum of the pooled rows, which fedavg misses', async () => {
    const job = { rounds: 25, secure_aggregation: false, trainer: { ...JOB.trainer, local_epochs: 5 } };
    const optimum = (2 * 3 - 3 * 4 + 7 * 2) / (2 + 3 * 4 + 7 * 0.25);
    expect((await (await pointFederation(POINTS)).run(job)).w).toBeCloseTo(optimum, 3);
    const plain = await (await pointFederation(POINTS)).run({ ...job, trainer: { ...job.trainer, name: 'fedavg' } });
    expect(Math.abs(plain.w - optimum)).toBeGreaterThan(0.3);
  });

  test("gives the same bits after a restart, beside a strategy's own state", async () => {
    const job = { ...JOB, fraction: 0.6, strategy: { name: 'fedavgm' } };
    const [whole, resumed] = [await pointFederation(POINTS), await pointFederation(POINTS)];
    await resumed.run({ ...job, rounds: 2 });
    const [a, b] = [await whole.run(job), await resumed.run(job)];
    expect([b.w, b.checkpoint.extra]).toEqual([a.w, a.checkpoint.extra]);
    expect([...a.checkpoint.extra.tensors.keys()]).toEqual(['m/0.weight', 'shared/0.weight']);
  });

  test.each([true, false])(
    'forgets the work of a party that drops out after training (secure: %s)',
    async (secure_aggregation) => {
      // It is the built-in trainer, but b fails once its second round is trained.
      const scaffold = createRegistry().get('trainer', 'scaffold');
      const create = (setup) => {
        const trainer = scaffold.create(setup);
        const train = async (round) => ({
          ...(await trainer.train(round)),
          ...(setup.party === 'b' && round.round === 2 && { loss: NaN }),
        });
        return { train };
      };
      const site = await pointFederation(POINTS);
      const job = { ...JOB, trainer: { ...JOB.trainer, name: 'flaky' }, min_parties: 2, secure_aggregation };
      const { w } = await site.run(job, { plugins: [{ ...scaffold, name: 'flaky', version: '1', create }] });
      expect(countedIn(site.out)[1]).toEqual(['a', 'c']);
      expect(w).toBeCloseTo(byHand(countedIn(site.out)), 5);
    },
  );

  test('starts its controls again when a party leaves the roster', async () => {
    const [site, roster] = [await pointFederation(POINTS), ['a', 'c']];
    const before = await site.run({ ...JOB, rounds: 2 });
    const { w } = await site.run({ ...JOB, parties: roster });
    expect(w).toBeCloseTo(byHand([roster, roster, roster], { w: before.w, roster }), 5);
  });

  test('starts them again once a party turns out to have lost its own', async () => {
    const site = await pointFederation(POINTS);
    await site.run({ ...JOB, rounds: 2 });
    rmSync(site.stateOf('b'), { recursive: true });
    const before = await site.run({ ...JOB, rounds: 3 }, {}, { acceptStateLoss: true });
    expect((await site.run(JOB)).w).toBeCloseTo(byHand([EVERYONE, EVERYONE], { w: before.w }), 5);
  });

  test('a warm start keeps the controls, unless the strategy has changed', async () => {
    const site = await pointFederation(POINTS);
    const before = await site.run({ ...JOB, rounds: 2 });
    const warm = (changes, name) =>
      site.run({ ...JOB, rounds: 2, initial_weights: site.out, ...changes }, { out: join(site.folder, name) });
    expect((await warm({}, 'same')).w).toBeCloseTo(byHand(Array(4).fill(EVERYONE)), 5);
    const changed = await warm({ strategy: { weighted: false } }, 'changed');
    expect(changed.w).toBeCloseTo(byHand([EVERYONE, EVERYONE], { w: before.w, weighted: false }), 5);
  });

  test('sends nothing of a personal layer', async () => {
    const nn_define = [
      { layer: 'Linear', out_features: 4, bias: false },
      { layer: 'Linear', out_features: 3, personal: true },
    ];
    const { checkpoint } = await federation().run({
      ...JOB,
      rounds: 2,
      nn_define,
      optimizer: { optimizer: 'SGD', lr: 0.1 },
    });
    expect([...checkpoint.extra.tensors.keys()]).toEqual(['shared/0.weight']);
  });

  test.each([
    [{ optimizer: { optimizer: 'SGD', momentum: 0.9 } }, /needs plain SGD/],
    [{ strategy: { name: 'median' }, secure_aggregation: false }, /relies on a mean over all parties/],
  ])('refuses %j', async (changes, message) => {
    await expect((await pointFederation(POINTS)).run({ ...JOB, ...changes })).rejects.toThrow(message);
  });
});
