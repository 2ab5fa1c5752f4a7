import fc from 'fast-check';
import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { floatsOf, floatTensor, zeros } from 'entente/core';
import { defineStrategy, inviteParty } from 'entente/server';
import { defineDataset, defineTrainer, z } from 'entente/trainers';
import { describe, expect, test } from 'vitest';
import { readPrivacyStatement } from '#workflows';
import { expectClose } from './support/close.js';
import { start } from './support/command.js';
import { federation, historyOf, ISLANDS, penguins, weightsOf, writeJob, writePolicy } from './support/federation.js';
import { freeAddress } from './support/proxy.js';
import { callOf, changeCall, stageOf, startRelay } from './support/relay.js';
import { gate, probe, PROBE } from './support/trainers.js';

const NAMES = ['a', 'b', 'c', 'd', 'e'];
const STAGES = ['advertise', 'share', 'mask', 'confirm', 'unmask'];
const INPUTS = 3000;

/** A party's rows, and the value that it sets every weight to. */
const ROWS = { a: 10, b: 20, c: 1e7, d: 40, e: 5e6 };
const VALUES = { a: 1e-7, b: -3, c: 0.25, d: 70, e: -0.125 };

const PLUGINS = [
  defineDataset({
    name: 'counted',
    version: '1',
    settings: z.strictObject({}),
    open: async ({ format }) => ({
      description: { columns: [], rowShape: [INPUTS], label: 'y', classes: [], labelShape: [1] },
      fingerprint: () => '',
      moments: () => new Float64Array(),
      encode: () => ({ rows: Number(format.rows) }),
    }),
  }),
  defineTrainer({
    name: 'constant',
    version: '1',
    settings: z.strictObject({}),
    create: ({ party }) => ({
      async train() {
        const weight = zeros('float32', [1, INPUTS]);
        weight.data.fill(VALUES[party]);
        return {
          weights: new Map([['0.weight', weight]]),
          loss: VALUES[party],
          measures: { all: 2 * VALUES[party], [party]: 1 },
        };
      },
    }),
  }),
];
const JOB = {
  parties: NAMES,
  rounds: 1,
  nn_define: [{ layer: 'Linear', out_features: 1, bias: false }],
  loss: { loss_fn: 'MSELoss' },
  trainer: { name: 'constant' },
  dataset: { name: 'counted' },
};

/** Starts a server, and its parties behind a relay. */
async function begin(
  changes = {},
  hooks = {},
  { site = federation(), names = changes.parties ?? NAMES, ...options } = {},
) {
  const server = await site.serve({ ...JOB, ...changes }, { plugins: PLUGINS });
  const relay = await startRelay(server.address, hooks);
  const own = (name) => ({
    server: relay,
    data: penguins('test'),
    format: { rows: String(ROWS[name]) },
    plugins: PLUGINS,
  });
  const parties = Object.fromEntries(names.map((name) => [name, site.party(name, { ...own(name), ...options })]));
  const stop = () => Promise.all([server, ...Object.values(parties)].map((process) => process.stop()));
  return { site, server, parties, stop };
}

async function expectMeanOf(parties, { server }) {
  const { checkpoint, last } = await server.finished;
  const total = (value) => parties.reduce((sum, name) => sum + ROWS[name] * value(name), 0);
  const mean = total((name) => Math.fround(VALUES[name])) / total(() => 1);
  expect(last.parties).toEqual(parties);
  const error = Math.max(...floatsOf(checkpoint.weights, '0.weight').map((value) => Math.abs(value - mean)));
  expect(error).toBeLessThanOrEqual(Math.max(1e-9, 1e-6 * Math.abs(mean)));
  expectClose([last.train_loss, last.measures.all], [mean, 2 * mean], 1e-7);
  expect(Object.keys(last.measures)).toEqual(['all']);
}

describe('dropouts', () => {
  test('at any stages, down to the threshold, leave the exact mean of those whose masked update arrived', async () => {
    const drops = fc.uniqueArray(fc.tuple(fc.constantFrom(...NAMES), fc.constantFrom(...STAGES)), {
      maxLength: 1,
      selector: ([name]) => name,
    });
    const examples = [
      ...STAGES.map((stage) => [[['c', stage]]]),
      [
        [
          ['c', 'advertise'],
          ['e', 'mask'],
        ],
      ],
    ];
    await fc.assert(
      fc.asyncProperty(drops, async (entries) => {
        const stageFor = Object.fromEntries(entries);
        const attempts = new Set();
        const run = await begin(
          { min_parties: 3 },
          {
            down: (task, link) => (
              attempts.add(callOf(task)?.masking?.attempt),
              stageOf(task) !== stageFor[link.party] || link.fail(task)
            ),
          },
        );
        await expectMeanOf(
          NAMES.filter((name) => !STAGES.slice(0, 3).includes(stageFor[name])),
          run,
        );
        expect([...attempts].filter(Boolean)).toHaveLength(1);
        await run.stop();
      }),
      { seed: 6, numRuns: 12, examples },
    );
  });

  test.each(STAGES.slice(1))(
    'without min_parties, one at the stage "%s" starts the attempt again with everyone and fresh keys',
    async (stage) => {
      const keys = [];
      let dropped = false;
      const run = await begin(
        {},
        {
          down: (task, link) =>
            dropped || link.party !== 'b' || stageOf(task) !== stage || ((dropped = true), link.fail(task)),
          up: ({ message }) => keys.push(message?.value.secure?.value.advert?.maskKey.toString('hex')),
        },
      );
      await expectMeanOf(NAMES, run);
      expect(new Set(keys.filter(Boolean)).size).toBe(10);
    },
  );

  test.each([
    [undefined, 5, 5],
    [2, 3, 3],
    [2, 4, 3],
    [2, 5, 4],
  ])('with min_parties %s and %i parties, the threshold is %i', async (min_parties, count, threshold) => {
    const seen = new Set();
    const down = (task) => stageOf(task) !== 'share' || seen.add(task.work.value.stage.value.threshold);
    await expectMeanOf(NAMES.slice(0, count), await begin({ min_parties, parties: NAMES.slice(0, count) }, { down }));
    expect([...seen]).toEqual([threshold]);
  });

  test.each(['share', 'mask', 'confirm'])(
    'below the threshold but within min_parties, at the stage "%s", leave the exact mean of the rest',
    async (stage) => {
      const down = (task, link) => link.party !== 'c' || stageOf(task) !== stage || link.fail(task);
      await expectMeanOf(['a', 'b'], await begin({ min_parties: 2, parties: ['a', 'b', 'c'] }, { down }));
    },
  );

  test('once a sum may have been unmasked, a restarted run repeats it over exactly those parties', async () => {
    const site = federation();
    const job = { min_parties: 2, round_timeout: 1 };
    const up = ({ message }, link) =>
      message?.value.secure?.value.items?.[0].content.length !== 33 ||
      link.fail({ id: message.value.taskId }, 'failed');
    const first = await begin({ ...job, min_parties: 3, parties: ['a', 'b', 'd'] }, { up }, { site });
    await first.server.failure;
    await first.stop();
    const again = await begin({ ...job, round_timeout: 60 }, {}, { site });
    await expectMeanOf(['a', 'b', 'd'], again);
    expect((await again.server.finished).last.retaken).toBeUndefined();
  });
});

describe('a party that is lost for good', () => {
  const others = ['biscoe', 'torgersen'];
  /** One step on all rows, so that nothing but the model decides an update. */
  const EXACT = { rounds: 2, trainer: { batch_size: -1 }, optimizer: { optimizer: 'SGD', lr: 0.5 }, round_timeout: 1 };

  /** Stops `dream` and then the server, once the others have answered that stage of that sum. */
  async function loseDream(stage, isTheSum, job = EXACT) {
    const site = federation();
    const server = await site.serve(job);
    const [tasks, answered] = [new Set(), new Set()];
    const [lost, inSum] = [gate(), {}];
    const down = (task, { party }) => {
      if (stageOf(task) === 'advertise') inSum[party] = isTheSum(callOf(task));
      return !inSum[party] || stageOf(task) !== stage || (tasks.add(task.id), party !== 'dream');
    };
    const up = ({ message }, { party }) =>
      !tasks.has(message?.value.taskId) || (answered.add(party).size === 2 && lost.open(), true);
    const relay = await startRelay(server.address, { down, up });
    const parties = ISLANDS.map((name) => site.party(name, { server: relay }));
    await lost.opened;
    await Promise.all([server, ...parties].map(({ stop }) => stop()));
    return site;
  }
  const round2 = (call) => call?.name === 'train' && call.input.round === 2;

  async function finish(site, changes, options = () => ({})) {
    const server = await site.serve({ ...EXACT, ...changes });
    for (const name of others) site.party(name, options(name));
    return { ...(await server.finished), log: server.log.text() };
  }

  async function withoutDreamAfterRound1() {
    const site = federation();
    await site.run({ ...EXACT, rounds: 1 });
    return { before: await weightsOf(site.out), end: (await finish(site, { parties: others })).checkpoint.weights };
  }

  const WAYS = [[{ min_parties: 2 }], [{ parties: others }]];

  test.each(WAYS)('at the stage "confirm" is dropped with %j, as if it had never come', async (changes) => {
    const { checkpoint, last } = await finish(await loseDream('confirm', round2), changes);
    expect([last.parties, last.retaken]).toEqual([others, undefined]);
    expect(checkpoint.weights).toEqual((await withoutDreamAfterRound1()).end);
  });

  test.each(WAYS)(
    'at the stage "unmask" is dropped with %j, by a sum that does not cancel the first',
    async (changes) => {
      const { checkpoint, last, log } = await finish(await loseDream('unmask', round2), changes);
      expect([last.parties, last.retaken]).toEqual([others, true]);
      expect(log).toMatch(/Round 2 cannot be repeated as it was summed before, because .* lacks dream/);
      const { before, end } = await withoutDreamAfterRound1();
      const distance = (weights) =>
        Math.hypot(...floatsOf(weights, '0.weight').map((x, i) => x - floatsOf(end, '0.weight')[i]));
      // What subtracting the two sums leaves of the others is of the size of an update, and no larger.
      expect(distance(checkpoint.weights) / distance(before)).toBeGreaterThan(0.1);
      expect(distance(checkpoint.weights) / distance(before)).toBeLessThan(2);
    },
  );

  test('by a kill at the stage "confirm" does not hold up a server that is killed while it waits', async () => {
    const [site, address] = [federation(), await freeAddress()];
    const serve = (changes) => {
      const job = writeJob(site.folder, { ...EXACT, ...changes });
      return start(['server', job, '--out', site.out, '--listen', address, '--insecure']);
    };
    const [first, parties] = [serve(), {}];
    await first.says(/Listening on/);
    let inRound2 = false;
    const down = (task, { party }) => {
      inRound2 ||= round2(callOf(task));
      return !(inRound2 && party === 'dream' && stageOf(task) === 'confirm' && parties.dream.child.kill('SIGKILL'));
    };
    const relay = await startRelay(address, { down });
    const policy = ['--policy', writePolicy(site.folder, { min_peers: 1 })];
    for (const name of ISLANDS) {
      const target = [...policy, '--server', name === 'dream' ? relay : address, '--name', name, '--insecure'];
      parties[name] = start(['client', ...target, '--data', penguins(name), '--state', site.stateOf(name)]);
    }
    await parties.dream.ended;
    await first.says(/Round 2 starts again with fresh keys, because .*dream/);
    first.child.kill('SIGKILL');
    await first.ended;
    const ended = await Promise.all([serve({ min_parties: 2 }), parties.biscoe, parties.torgersen].map((p) => p.ended));
    expect(ended.map(({ code }) => code)).toEqual([0, 0, 0]);
    expect(await weightsOf(site.out)).toEqual((await withoutDreamAfterRound1()).end);
  });

  test('after the scaling, but before a round has counted, is dropped by sums that do not cancel the first', async () => {
    const dataset = { label: 'Species', classes: ['Adelie', 'Chinstrap', 'Gentoo'] };
    const site = await loseDream('confirm', ({ name }) => name === 'train', { ...EXACT, dataset });
    const columnOf = ({ checkpoint }) => checkpoint.meta.schema.columns.find(({ kind }) => kind === 'number');
    const [retaken, exact] = [
      await finish(site, { dataset, parties: others }),
      await finish(federation(), { dataset, parties: others }),
    ].map(columnOf);
    for (const key of ['mean', 'deviation']) {
      expect(retaken[key]).not.toBe(exact[key]);
      expect(Math.abs(retaken[key] - exact[key])).toBeLessThan(exact.deviation / 2);
    }
  });

  test("under privacy is dropped by a sum with new noise, within the job's epsilon", async () => {
    const job = { ...EXACT, rounds: 4, privacy: { epsilon: 4, delta: 1e-4, public_scaling: true } };
    const site = await loseDream('unmask', round2, job);
    await finish(site, { ...job, parties: others });
    const charged = readFileSync(join(site.stateOf('biscoe'), 'privacy-ledger.jsonl'), 'utf8')
      .trim()
      .split('\n');
    expect(charged.map((line) => JSON.parse(line).round).slice(0, 3)).toEqual([1, 2, 2]);
    expect((await readPrivacyStatement(site.stateOf('biscoe'))).epsilon).toBeLessThanOrEqual(4);
    expect(historyOf(site.out).map(({ retaken }) => retaken)).toEqual([undefined, true, undefined, undefined]);
  });
});

describe('what the server receives', () => {
  async function traffic(changes, options) {
    const results = [];
    const up = ({ message, payload }, { party }) =>
      message?.$case === 'result' && party === 'b' ? results.push({ ...message.value, payload }) : true;
    const { server } = await begin(changes, { up }, options);
    return { results, ...(await server.finished) };
  }

  /** Pearson's statistic over the 256 byte values, the worst bit position's bias and neighbours' correlation, in standard errors. */
  function surprise(bytes) {
    const counts = new Array(256).fill(0);
    for (const byte of bytes) counts[byte]++;
    const pearson = counts.reduce((sum, count) => sum + (count - bytes.length / 256) ** 2 / (bytes.length / 256), 0);
    const words = bytes.length / 8;
    const ones = (bit) => bytes.reduce((sum, byte, i) => sum + (i % 8 === bit >> 3 ? (byte >> (bit % 8)) & 1 : 0), 0);
    const bias =
      Math.max(...Array.from({ length: 64 }, (_, bit) => Math.abs(ones(bit) - words / 2))) / Math.sqrt(words / 4);
    const products = bytes.reduce((sum, byte, i) => sum + (byte - 127.5) * (bytes[(i + 8) % bytes.length] - 127.5), 0);
    return Math.max(
      Math.abs(pearson - 255) / Math.sqrt(510),
      bias,
      Math.abs(products) / 5461.25 / Math.sqrt(bytes.length),
    );
  }

  test('is uniform noise, new in every round, where a plain update is anything but', async () => {
    const { results } = await traffic({ rounds: 2 });
    const [first, second] = results.map(({ payload }) => payload).filter(({ length }) => length > 0);
    expect(first.length).toBe(8 * INPUTS + 32 * 3);
    // The keys are secret, so this cannot be seeded. Uniform bytes fail it less than once in ten million runs.
    for (const bytes of [first, second, first.map((byte, i) => byte ^ second[i])])
      expect(surprise(bytes)).toBeLessThan(7);
    const plain = await traffic({ secure_aggregation: false });
    expect(surprise(plain.results.find(({ payload }) => payload.length > 0).payload)).toBeGreaterThan(50);
  });

  test("holds no party's rows, loss or measures, unless the job asks and the policy allows", async () => {
    const own = ({ results }) =>
      results.flatMap(({ ownMeasures, outputJson }) =>
        outputJson.includes('"rows"') ? ['rows'] : Object.keys(ownMeasures),
      );
    expect(own(await traffic({}))).toEqual([]);
    expect(own(await traffic({ party_measures: true }, { policy: { party_measures: false } }))).toEqual([]);
    expect((await traffic({ party_measures: true })).last.by_party.b).toEqual({
      training: { train_loss: -3, all: -6, b: 1 },
    });
  });

  test('is checked as a total, so a wrong mask never reaches the model', async () => {
    const up = ({ payload }, { party }) => party !== 'b' || payload.length === 0 || payload.reverse();
    const { server, site } = await begin({}, { up });
    expect((await server.failure).message).toMatch(/sum of the masked updates is not sound/);
    expect(historyOf(site.out)).toEqual([]);
  });
});

describe('a party walks away from a server that', () => {
  const secure = (task) => task.work.value.stage.value;
  test.each([
    ['asks for an unmasked update', 'advertise', (task) => changeCall(task, { masking: undefined }), /unmasked result/],
    ['lowers the threshold to three of five', 'share', (task) => (secure(task).threshold = 3), /job asks for 4/],
    [
      'brings in a party that the job lacks',
      'share',
      (task) => (secure(task).adverts[4].party = 'f'),
      /not in the job/,
    ],
    ['swaps its own key', 'share', (task) => secure(task).adverts[0].maskKey.reverse(), /lacks this party's own/],
    [
      "changes a peer's shares",
      'mask',
      (task) => secure(task).sealedShares[0].content.reverse(),
      /are not that party's/,
    ],
    ['withholds most peers', 'mask', (task) => secure(task).sealedShares.splice(1), /fewer parties than its threshold/],
    [
      'names too few survivors',
      'confirm',
      (task) => secure(task).survivors.splice(2),
      /fewer parties than its threshold/,
    ],
    [
      'skips the confirmation',
      'confirm',
      (task) => (task.work.value.stage = { $case: 'unmask', value: { signatures: [] } }),
      /out of turn/,
    ],
    [
      'asks to confirm a second list',
      'unmask',
      (task) => (task.work.value.stage = { $case: 'confirm', value: { survivors: ['a', 'b', 'c'] } }),
      /out of turn/,
    ],
    [
      'shows too few signatures',
      'unmask',
      (task) => secure(task).signatures.splice(2),
      /too few survivors have signed/,
    ],
  ])('%s', async (_, stage, tamper, reason) => {
    const down = (task, { party }) => (party === 'a' && stageOf(task) === stage && tamper(task), true);
    const { parties } = await begin({ min_parties: 3 }, { down });
    expect(await parties.a.failure).toMatchObject({ code: 'protocol', message: expect.stringMatching(reason) });
  });

  test('lets one party drop out of a job that has no min_parties', async () => {
    const down = (task) => stageOf(task) !== 'share' || (secure(task).threshold = 4);
    expect((await (await begin({}, { down })).parties.a.failure).message).toMatch(/is 4, where the job asks for 5/);
  });

  test('leaves a party with fewer peers than it consented to', async () => {
    const down = (task, { party }) => {
      if (party === 'a' && stageOf(task) === 'share') secure(task).adverts.splice((secure(task).threshold = 2));
    };
    const { server } = await begin({}, { down });
    await server.log.says(/a does not count, because its consent asks for 4 peers, and this sum has 1/);
  });

  test.each([
    ['when its result has changed', NAMES, /round 1, to which this party has contributed another result/],
    ['over other parties', NAMES.slice(0, 4), /round 1 over other parties than this one has already confirmed/],
  ])('asks a restarted party for an old round again %s, and calls it no retake', async (_, names, reason) => {
    const site = federation();
    const first = await begin({}, {}, { site });
    await first.server.finished;
    await first.stop();
    const hooks = {
      down: (task) => (callOf(task)?.name === 'train' && changeCall(task, { input: { round: 1 } }), true),
      up: ({ message }) => (message?.value.secure?.value.survivors?.splice(0), true),
    };
    const { parties } = await begin({ rounds: 2, parties: names }, hooks, { site });
    expect((await parties.a.failure).message).toMatch(reason);
  });
});

describe('a job', () => {
  const median = defineStrategy({
    name: 'each',
    version: '1',
    settings: z.object({}),
    needs: ['single-updates'],
    create: () => ({}),
  });
  test.each([
    [{ parties: ['dream'] }, /one party alone/],
    [{ min_parties: 1 }, /min_parties/],
    [{ fraction: 0.3 }, /fraction: a round of one party/],
    [{ compression: 'int8' }, /cannot carry compressed/],
    [{ strategy: { name: 'each' } }, /"each": .* needs single updates/],
  ])('with %j is refused, with the advice', async (changes, reason) => {
    const error = await federation()
      .serve(changes, { plugins: [median] })
      .catch((refusal) => refusal);
    expect(error).toMatchObject({ exitCode: 2, message: expect.stringMatching(reason) });
    expect(error.message).toContain('secure_aggregation: false');
  });

  test('comes within rounding of the plain one, with running statistics and raw values in the billions', async () => {
    const site = federation();
    const data = (name) => {
      const path = join(site.folder, `${name}.csv`);
      writeFileSync(path, readFileSync(penguins(name), 'utf8').replace(/,(\d{4}),/g, ',900000$1,'));
      return { data: path };
    };
    const nn_define = [
      { layer: 'Linear', out_features: 4, bias: false },
      { layer: 'BatchNorm1d' },
      { layer: 'Linear', out_features: 3 },
    ];
    const job = { nn_define, rounds: 1 };
    const [masked, plain] = [
      await site.run(job, {}, data),
      await federation().run({ ...job, secure_aggregation: false }, {}, data),
    ];
    const statistics = ({ checkpoint }) =>
      checkpoint.meta.schema.columns.slice(0, 4).flatMap(({ mean, deviation }) => [mean, deviation]);
    expect(statistics(masked)[6]).toBeGreaterThan(9e9);
    expectClose(statistics(masked), statistics(plain), 1e-14);
    for (const [name, { data }] of plain.weights)
      expectClose(masked.weights.get(name).data, Array.from(data, Number), 1e-6, name);
  });

  test('fails by name on a value that the ring cannot hold, and never clips it', async () => {
    const huge = probe(async (train) => {
      const result = await train();
      return { ...result, weights: new Map([...result.weights, ['2.bias', floatTensor([0, 1e9, 0])]]) };
    });
    await expect(federation().run(PROBE, { plugins: [huge] })).rejects.toThrow(
      /"2.bias" holds a value that is NaN or too large/,
    );
  });

  test('does not sum the validation of one party, unless it asks for per-party measures', async () => {
    const onlyDream = (name) => (name === 'dream' ? { validate: penguins('test') } : {});
    const { last, server } = await federation().run({ rounds: 1 }, {}, onlyDream);
    expect([last.validation, server.log.text()]).toEqual([
      undefined,
      expect.stringMatching(/only dream has validation data/),
    ]);
    expect((await federation().run({ rounds: 1, party_measures: true }, {}, onlyDream)).last.validation.rows).toBe(68);
  });
});

describe('validation', () => {
  const validating = { validate: penguins('test') };

  /** Runs until `dream` is asked to validate round 2, and stops that party there. */
  async function loseDream(site, changes, options = () => validating) {
    const server = await site.serve({ rounds: 2, ...changes });
    const [parties, lost] = [{}, gate()];
    const down = (task, { party }) =>
      party !== 'dream' || callOf(task)?.name !== 'validate' || callOf(task).input.round !== 2 || (lost.open(), false);
    const relay = await startRelay(server.address, { down });
    for (const name of ISLANDS) parties[name] = site.party(name, { server: relay, ...options(name) });
    await lost.opened;
    await parties.dream.stop();
    return { server, parties };
  }

  test('that loses a party for good does not lose the round', async () => {
    const site = federation();
    const { server, parties } = await loseDream(site);
    await Promise.all([server, parties.biscoe, parties.torgersen].map(({ stop }) => stop()));
    const others = ['biscoe', 'torgersen'];
    const resumed = await site.serve({ rounds: 2, parties: others });
    for (const name of others) site.party(name, validating);
    const { last, checkpoint } = await resumed.finished;
    expect(last).toMatchObject({ round: 2, parties: ISLANDS, validation: { rows: 2 * 68 } });
    expect(checkpoint.weights).toEqual((await federation().run({ rounds: 2 })).weights);
  });

  test("by a party that returns without its file does not show the other's measures", async () => {
    const site = federation();
    const { server } = await loseDream(site, {}, (name) => (name === 'torgersen' ? {} : validating));
    site.party('dream', { acceptDataChange: true });
    await server.finished;
    expect(historyOf(site.out).map(({ validation }) => validation?.rows)).toEqual([2 * 68, undefined]);
  });

  test('that a policy finds too small is left out, and the run goes on', async () => {
    const options = { biscoe: { ...validating, policy: { min_peers: 2 } }, dream: validating };
    const { last } = await federation().run({ rounds: 2 }, {}, (name) => options[name]);
    expect([last.round, last.validation]).toEqual([2, undefined]);
  });
});

describe('a policy', () => {
  test.each([{ secure_aggregation: true }, { min_peers: 2 }, { party_measures: false }])(
    'with %j refuses a plain job',
    async (policy) => {
      const site = federation();
      await site.serve({ secure_aggregation: false });
      expect((await site.party('dream', { policy }).failure).message).toMatch(/runs without secure aggregation/);
    },
  );

  test('keeps a party out of a sum with too few peers', async () => {
    await expect(federation().run({}, {}, () => ({ policy: { min_peers: 3 } }))).rejects.toThrow(
      /asks for 3 peers, and this sum has 2/,
    );
  });

  test("pins its peers' keys, so that a party whom the server's CA puts in a peer's place is refused", async () => {
    const site = federation();
    const security = { federation: join(site.folder, 'federation') };
    const invited = (name) => ({ target: { invite: join(security.federation, 'invites', `${name}.invite`) } });
    const { parties, weights } = await site.run({}, { security }, invited);
    expect(weights).toEqual((await federation().run()).weights);
    const peers = Object.fromEntries(
      parties
        .map(({ log }) => log.entries.find((entry) => entry.fingerprint))
        .map(({ party, fingerprint }) => [party, fingerprint]),
    );
    const pinning = (name) => ({ ...invited(name), policy: { peers } });
    await site.run({ rounds: 5 }, { security }, pinning);
    expect(await weightsOf(site.out)).not.toEqual(weights);

    await inviteParty('dream', security);
    await site.serve({}, { security, out: join(site.folder, 'second') });
    site.party('dream', { ...invited('dream'), state: site.stateOf('impostor') });
    site.party('torgersen', invited('torgersen'));
    const refusal = await site.party('biscoe', pinning('biscoe')).failure;
    expect(refusal).toMatchObject({
      code: 'policy',
      message: expect.stringMatching(/do not list "dream" with the fingerprint/),
    });
  });
});
