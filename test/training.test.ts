import { readdirSync, readFileSync, rmSync, truncateSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { floatsOf, floatTensor, openModel } from 'entente/core';
import { defineStrategy } from 'entente/server';
import { TrainedModel, z } from 'entente/trainers';
import { writeSafetensors } from '#core';
import { expectClose } from './support/close.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, weightsOf } from './support/federation.js';
import { pointFederation } from './support/points.js';
import { probe, PROBE } from './support/trainers.js';

const ROWS = { biscoe: 134, dream: 99, torgersen: 43 };
const IN_ORDER = { trainer: { batch_size: 16, shuffle: false } };

describe('a run', () => {
  test.each([
    [true, true],
    [true, false],
    [false, true],
    [false, false],
  ])('averages the updates (weighted: %s, secure: %s)', async (weighted, secure_aggregation) => {
    const sent = {};
    const plugins = [probe(async (train, _, party) => (sent[party] = await train()))];
    const { weights, last } = await federation().run(
      { ...PROBE, rounds: 1, strategy: { weighted }, secure_aggregation },
      { plugins },
    );
    const mean = (value, share) => ISLANDS.reduce((sum, name) => sum + share(name) * value(sent[name]), 0);
    const share = (name) => (weighted ? ROWS[name] / 276 : 1 / 3);
    const expected = Array.from(floatsOf(weights, '0.weight'), (_, i) =>
      mean((update) => floatsOf(update.weights, '0.weight')[i], share),
    );
    expectClose(floatsOf(weights, '0.weight'), expected, 1e-7);
    expect(last.train_loss).toBeCloseTo(
      mean(
        ({ loss }) => loss,
        (name) => ROWS[name] / 276,
      ),
      12,
    );
  });

  test('fixes the scaling and the classes of the pooled rows', async () => {
    const { schema } = (await federation().run({ rounds: 1 })).checkpoint.meta;
    const cells = ISLANDS.flatMap((name) => readFileSync(penguins(name), 'utf8').trim().split('\n').slice(1));
    const masses = cells
      .map((line) => line.split(',')[5])
      .filter(Boolean)
      .map(Number);
    const mean = masses.reduce((a, b) => a + b) / masses.length;
    const deviation = Math.sqrt(masses.reduce((sum, mass) => sum + (mass - mean) ** 2, 0) / masses.length);
    const column = schema.columns.find(({ name }) => name === 'Body Mass (g)');
    expectClose([column.mean, column.deviation], [mean, deviation], 1e-12);
    expect(schema).toMatchObject({ task: 'multi', classes: ['Adelie', 'Chinstrap', 'Gentoo'], rowShape: [6] });
  });

  test("pools the parties' validation into what one file of all their rows gives", async () => {
    const site = federation();
    const [header, ...rows] = readFileSync(penguins('test'), 'utf8').trim().split('\n');
    const halves = { biscoe: rows.slice(0, 20), dream: rows.slice(20) };
    const validate = (name) => {
      writeFileSync(join(site.folder, `${name}.csv`), [header, ...halves[name]].join('\n'));
      return { validate: join(site.folder, `${name}.csv`), policy: { smallest_cell: 1 } };
    };
    await site.run({}, { validate: penguins('test') }, (name) => (halves[name] ? validate(name) : {}));
    const history = historyOf(site.out);
    expect(history.map(({ round, parties }) => [round, parties])).toEqual([1, 2, 3, 4].map((n) => [n, ISLANDS]));
    for (const { validation, party_validation: pooled } of history) {
      expect(Object.keys(pooled)).toEqual(Object.keys(validation));
      expectClose(Object.values(pooled), Object.values(validation), 1e-6);
    }
    const model = await TrainedModel.load(site.out);
    expect(await model.evaluate(penguins('test'))).toEqual(history.at(-1).validation);
    await model.close();
  });

  test('leaves every party the final and the best model, and keeps only the last checkpoints and the best', async () => {
    const site = federation();
    const plugins = [probe(async (train, { round }) => ({ ...(await train()), loss: round === 2 ? 0 : 1 }))];
    await site.run({ ...PROBE, rounds: 7, keep_last: 2 }, { plugins });
    const [last, best] = [await weightsOf(site.out), await weightsOf(site.out, { best: true })];
    expect(best).not.toEqual(last);
    for (const name of ISLANDS) {
      expect(await weightsOf(site.stateOf(name))).toEqual(last);
      expect(await weightsOf(site.stateOf(name), { best: true })).toEqual(best);
      expect((await openModel(site.stateOf(name))).checkpoint.optimizerState.size).toBeGreaterThan(0);
    }
    const { models, ...manifest } = manifestOf(site.out);
    expect(manifest).toMatchObject({ status: 'completed', done_flag: true });
    expect([models.best.round, models.last_1.round, models.last_2.round]).toEqual([2, 7, 6]);
    const kept = readdirSync(join(site.out, 'checkpoints')).map((name) => `checkpoints/${name}`);
    expect(kept.sort()).toEqual(
      Object.values(models)
        .map(({ checkpoint }) => checkpoint)
        .sort(),
    );
  });

  test.each([
    ['abs', 0.25, 4],
    ['diff', 0.1, 4],
    ['diff', 5, 2],
  ])('stops early by the rule %s with tol %d', async (rule, tol, rounds) => {
    const plugins = [probe(async (train, { round }) => ({ ...(await train()), loss: 1 / round }))];
    const { checkpoint } = await federation().run(
      { ...PROBE, rounds: 9, callbacks: [{ name: 'convergence', rule, tol }] },
      { plugins },
    );
    expect(checkpoint).toMatchObject({ round: rounds, converged: true });
  });

  test('gives each party its own settings, and does not ask for frozen layers back', async () => {
    const rates = {};
    const plugins = [probe((train, { lr }, party) => ((rates[party] = lr), train()))];
    const nn_define = [
      { layer: 'Linear', out_features: 200, frozen: true },
      { layer: 'Linear', out_features: 3 },
    ];
    const party_settings = { dream: { optimizer: { optimizer: 'SGD', lr: 0.5 } } };
    const { server } = await federation().run(
      { ...PROBE, rounds: 1, nn_define, party_settings, secure_aggregation: false },
      { plugins },
    );
    expect(rates).toEqual({ biscoe: 0.02, dream: 0.5, torgersen: 0.02 });
    const [update, moments] = [603 * 4, 2 * 8 * 8];
    expect(server.status().bytes_received).toBe(3 * (update + moments));
  });

  test.each([
    ['fp16', 1e-4, 0.51],
    ['int8', 2e-3, 0.26],
  ])('with %s uploads stays close to the plain one, in fewer bytes', async (compression, tolerance, ratio) => {
    const nn_define = [
      { layer: 'Linear', out_features: 6000 },
      { layer: 'Tanh' },
      { layer: 'Linear', out_features: 3 },
    ];
    const job = { nn_define, secure_aggregation: false, optimizer: { optimizer: 'SGD', lr: 0.001 } };
    const [plain, packed] = [await federation().run(job), await federation().run({ ...job, compression })];
    expectClose(floatsOf(packed.weights, '0.weight'), floatsOf(plain.weights, '0.weight'), tolerance / 100);
    expect(packed.weights).not.toEqual(plain.weights);
    expect(packed.server.status().bytes_received / plain.server.status().bytes_received).toBeLessThan(ratio);
  });
});

describe('a warm start', () => {
  test("goes on exactly where the first run ended, with each party's optimizer state", async () => {
    const site = federation();
    await site.run({ ...IN_ORDER, rounds: 2 });
    const second = { ...IN_ORDER, rounds: 2, initial_weights: site.out };
    const warm = await site.run(second, { out: join(site.folder, 'second') });
    expect(warm.weights).toEqual((await federation().run(IN_ORDER)).weights);
    expect((await federation().run(second)).weights).not.toEqual(warm.weights);
  });

  test('starts the optimizer anew if it has changed, and keeps the scaling though the parties differ', async () => {
    const site = federation();
    const first = await site.run();
    const second = {
      parties: ['dream'],
      secure_aggregation: false,
      optimizer: { optimizer: 'Adam', lr: 0.001 },
      initial_weights: site.out,
    };
    const server = await site.serve(second, { out: join(site.folder, 'second') });
    const dream = site.party('dream');
    expect((await server.finished).checkpoint.meta.schema).toEqual(first.checkpoint.meta.schema);
    expect(dream.log.text()).toMatch(/optimizer has changed/);
  });

  test('does not fall back to random weights when round 1 has to run again and its file is gone', async () => {
    const site = await pointFederation({ ada: { x: 1, y: 1, rows: 2 } });
    const job = { rounds: 1, secure_aggregation: false };
    await site.run(job);
    rmSync(join(site.folder, 'start.safetensors'));
    truncateSync(join(site.out, 'checkpoints/round-000001.entente'), 100);
    await expect(site.run(job)).rejects.toThrow(/round 1 has to run again, and .*start\.safetensors is gone/);
  });

  test('names the tensor whose shape does not fit', async () => {
    const site = federation();
    const { weights } = await federation().run({ rounds: 1 });
    const path = join(site.folder, 'start.safetensors');
    await writeSafetensors(path, new Map([...weights, ['2.bias', floatTensor([0, 0])]]));
    await expect(site.run({ initial_weights: path })).rejects.toMatchObject({
      exitCode: 2,
      message: expect.stringMatching(/start\.safetensors.*2\.bias/),
    });
  });
});

describe('plugins', () => {
  /** The trainer counts its rounds and sends its share; the strategy adds those up and tells each party a number. */
  const trainer = probe(
    async (train, { state, received, share }, party) => {
      const rounds = (state.values.rounds ?? 0) + 1;
      return {
        ...(await train()),
        state: { tensors: new Map(), values: { rounds } },
        extras: new Map(Object.entries({ own: floatTensor([party.length]), share: floatTensor([share]) })),
        measures: { told: received.values.number },
        summary: { rounds },
      };
    },
    {
      strategy: 'tally',
      extras: () => [
        { name: 'own', dtype: 'float32', shape: [1], mode: 'individual' },
        { name: 'share', dtype: 'float32', shape: [1], mode: 'sum' },
      ],
    },
  );
  const strategy = defineStrategy({
    name: 'tally',
    version: '1',
    settings: z.strictObject({ skip: z.string() }),
    needs: ['single-updates'],
    create: ({ settings }) => ({
      choose: ({ round, roster }) => roster.filter((party) => round !== 2 || party !== settings.skip),
      instruct: ({ round }) => ({ extra: { tensors: new Map(), values: { number: 10 * round } } }),
      async aggregate({ updates, state }) {
        const rows = (state.values.rows ?? 0) + (await updates.sum('share')).data[0];
        const letters = updates.singles().reduce((sum, update) => sum + update.read('own').data[0], 0);
        const weights = new Map([['2.bias', floatTensor([1, 2, 3])]]);
        return { weights, state: { tensors: new Map(), values: { rows } }, measures: { letters } };
      },
    }),
  });
  const paired = {
    trainer: { name: 'probe', version: '1' },
    strategy: { name: 'tally', skip: 'dream' },
    rounds: 3,
    secure_aggregation: false,
  };

  test('a trainer and a strategy work together, each loaded only on its own side', async () => {
    const site = federation();
    const { checkpoint, results } = await site.run(paired, { plugins: [strategy] }, () => ({ plugins: [trainer] }));
    expect(checkpoint.extra.values).toEqual({ rows: 3 * 276 - ROWS.dream });
    expect(floatsOf(checkpoint.weights, '2.bias')).toEqual(Float32Array.of(1, 2, 3));
    expect(results.map(({ summary }) => summary.rounds)).toEqual([3, 2, 3]);
    const { parties, measures } = historyOf(site.out)[1];
    expect(parties).toEqual(['biscoe', 'torgersen']);
    expectClose([measures.told, measures.letters], [20, 15], 1e-12);
  });

  test("a large model's memory is used again, which leaves a trainer's state whole and empties what it wrongly kept", async () => {
    const seen = [];
    const plugins = [
      probe(async (_, { weights, state }) => {
        const given = floatsOf(weights, '1.weight');
        seen.push({ given, first: given[0], saved: state.tensors.get('1.weight')?.data[0] });
        const moved = floatTensor(
          given.map((value) => value + 1),
          [1500, 1500],
        );
        return {
          weights: new Map([...weights, ['1.weight', moved]]),
          loss: 1,
          state: { tensors: weights, values: {} },
        };
      }),
    ];
    const site = federation();
    const nn_define = [1500, 1500, 2].map((size) => ({ layer: 'Linear', out_features: size }));
    const server = await site.serve(
      { ...PROBE, nn_define, rounds: 2, parties: ['dream'], secure_aggregation: false },
      { plugins },
    );
    await Promise.all([server.finished, site.party('dream', { plugins }).finished]);
    expect(seen[1]).toMatchObject({ first: Math.fround(seen[0].first + 1), saved: seen[0].first });
    expect(seen[0].given).toHaveLength(0);
  });

  test('a trainer without its strategy is refused before training, even if only the parties have it', async () => {
    const site = federation();
    const running = site.run({ ...paired, strategy: {} }, {}, () => ({ plugins: [trainer] }));
    await expect(running).rejects.toThrow(/works only with the strategy "tally"/);
    expect(historyOf(site.out)).toEqual([]);
  });

  test('one that needs every party is refused beside sampling', async () => {
    const plugins = [probe(undefined, { needs: ['every-party'] })];
    await expect(federation().serve({ ...PROBE, fraction: 0.5 }, { plugins })).rejects.toThrow(/needs every party/);
  });

  test.each([
    ['lacks the plugin', [], /"probe" in version "1", but it is not loaded/],
    ['has another version', [probe(undefined, { version: '2' })], /but version "2" is loaded/],
  ])('a party that %s says so at joining, to its own staff and to the server', async (_, plugins, reason) => {
    const site = federation();
    const server = await site.serve(PROBE, { plugins: [probe()] });
    expect(await site.party('dream', { plugins }).failure).toMatchObject({
      exitCode: 2,
      message: expect.stringMatching(reason),
    });
    await server.log.says(reason);
  });
});

describe('joining', () => {
  function edited(site, edit) {
    const path = join(site.folder, 'edited.csv');
    writeFileSync(path, edit(readFileSync(penguins('biscoe'), 'utf8')));
    return { data: path };
  }

  test('a party with other columns is refused with the difference, and joins with a mended file while the rest wait', async () => {
    const site = federation();
    const server = await site.serve();
    const others = [site.party('dream'), site.party('torgersen')];
    const refusal = await site.party(
      'biscoe',
      edited(site, (text) => text.replace('Body Mass (g)', 'Weight')),
    ).failure;
    expect(refusal).toMatchObject({ exitCode: 2, message: expect.stringMatching(/Body Mass \(g\).*Weight/s) });
    await Promise.all([server, site.party('biscoe'), ...others].map(({ finished }) => finished));
    expect(await weightsOf(site.out)).toEqual((await federation().run()).weights);
  });

  test("a cell's value stays at the party, though its own error shows it", async () => {
    const site = federation();
    const server = await site.serve();
    const error = await site.party(
      'biscoe',
      edited(site, (text) => text.replace('46.4', 'Jane Doe')),
    ).failure;
    expect(error.message).toMatch(/line 2.*Jane Doe/s);
    await server.log.says(/biscoe cannot take part/);
    expect(JSON.stringify(server.log.entries)).not.toMatch(/Jane/);
  });

  test('a name that is not on the roster, or is taken, is refused with the reason', async () => {
    const site = federation();
    const server = await site.serve();
    expect((await site.party('anvers', { data: penguins('dream') }).failure).message).toMatch(
      /not a party to this job/,
    );
    site.party('dream');
    await server.log.says(/dream joined/);
    const twin = site.party('dream', { state: site.stateOf('twin') });
    expect((await twin.failure).message).toMatch(/already connected from another state folder/);
  });
});
