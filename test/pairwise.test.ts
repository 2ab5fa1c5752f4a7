import { existsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { startWorker } from 'entente/client';
import { floatsOf, Random } from 'entente/core';
import { expect, onTestFinished, test } from 'vitest';
import { conflict } from '#core';
import { checkpointName } from '#protocol';
import { idx } from '../packages/data/src/testing/open.js';
import { writePicture, writeScene } from '../packages/data/src/testing/pictures.js';
import { STRATEGIES } from '../packages/workflows/src/training/strategies/built-ins.js';
import { allPairs, coveringArray, pairsIn } from './support/covering.js';
import { federation, historyOf, recorder, weightsOf } from './support/federation.js';
import { callOf, stageOf, startRelay } from './support/relay.js';
import { scratch } from './support/scratch.js';
import { leaderboardOf, resultOf } from './support/search.js';

// SEED=2 npx vitest run test/pairwise.test.ts
const SEED = Number(process.env.SEED ?? 1);

/** The first level of each is the cheapest, and combines with everything. */
const FACTORS = {
  trainer: ['fedavg', 'fedprox', 'scaffold', 'pipeline'],
  strategy: STRATEGIES.map(({ name }) => name),
  data: ['table', 'array', 'image', 'raster'],
  secure: [false, true],
  compression: ['none', 'fp16', 'int8'],
  search: ['none', 'hopping', 'federated'],
  dropout: [false, true],
  resume: [false, true],
  privacy: [false, true],
  personal: [false, true],
  callbacks: ['none', 'server', 'trainer'],
  validation: [false, true],
};
const PLAIN = Object.fromEntries(Object.entries(FACTORS).map(([factor, [first]]) => [factor, first]));

const ROBUST = ['median', 'trimmed_mean', 'krum'];
const HOPPING = { search: ['hopping'] };
/** Written apart from the code's rules, so that a rule which refuses too much or too little fails here. */
const FORBIDDEN = [
  [{ secure: [true], strategy: ROBUST }, 'secure', 'singleUpdates'],
  [{ secure: [true], compression: ['fp16', 'int8'] }, 'secure', 'compression'],
  [{ trainer: ['scaffold'], strategy: ROBUST }, 'robustStrategy', 'averaging'],
  [{ privacy: [true], trainer: ['pipeline'] }, 'privacy', 'pipeline'],
  [{ privacy: [true], search: ['hopping', 'federated'] }, 'search', 'privacy'],
  [{ ...HOPPING, secure: [true] }, 'hopping', 'secure'],
  [{ ...HOPPING, dropout: [true] }, 'hopping', 'absences'],
  [{ ...HOPPING, compression: ['fp16', 'int8'] }, 'hopping', 'compression'],
  [{ ...HOPPING, strategy: FACTORS.strategy.slice(1) }, 'hopping', 'strategy'],
  [{ ...HOPPING, trainer: ['scaffold'] }, 'hopping', 'extras'],
  [{ ...HOPPING, callbacks: ['trainer'] }, 'hopping', 'trainerCallbacks'],
  [{ ...HOPPING, personal: [true] }, 'hopping', 'personal'],
];
const ruleAgainst = (chosen) =>
  FORBIDDEN.find(([levels]) => Object.keys(levels).every((factor) => levels[factor].includes(chosen[factor])));
const isAllowed = (chosen) => !ruleAgainst(chosen);

const CASES = coveringArray(FACTORS, isAllowed, new Random('pairwise', SEED));

const titleOf = (chosen) =>
  Object.keys(FACTORS)
    .filter((factor) => (chosen[factor] ?? PLAIN[factor]) !== PLAIN[factor])
    .map((factor) => (chosen[factor] === true ? factor : `${factor} ${chosen[factor]}`))
    .join(', ') || 'a plain job';

const [ROUNDS, ROWS] = [3, 12];
/** It is always the last by name that drops out, in this round. It is back in the next. */
const DROP_ROUND = 2;
const dense = (width) => ({ layer: 'Linear', out_features: width });
const conv = (channels) => ({ layer: 'Conv2d', out_channels: channels, kernel_size: 1 });

/** `write` saves one party's `rows`, of four bytes each, in two classes. The nets' first and last layers have weights. */
const DATA = {
  table: {
    net: [dense(3), { layer: 'Tanh' }, dense(3), dense(2)],
    dataset: { label: 'y' },
    write(path, rows) {
      writeFileSync(`${path}.csv`, ['a,b,c,d,y', ...rows.map((row, i) => [...row, i % 2])].join('\n'));
      return `${path}.csv`;
    },
  },
  array: {
    net: [dense(3), { layer: 'Tanh' }, dense(3), dense(2)],
    write(path, rows) {
      writeFileSync(`${path}-images-idx2-ubyte`, idx([ROWS, 4], rows.flat()));
      writeFileSync(
        `${path}-labels-idx1-ubyte`,
        idx(
          [ROWS],
          Array.from(rows.keys(), (i) => i % 2),
        ),
      );
      return `${path}-images-idx2-ubyte`;
    },
  },
  image: {
    net: [conv(2), { layer: 'Flatten' }, dense(3), dense(2)],
    dataset: { augment: { flip: 'both' } },
    async write(path, rows) {
      for (const [i, row] of rows.entries())
        await writePicture(join(path, `${i % 2}/${i}.png`), [2, 2], (y, x) => row[2 * y + x]);
      return path;
    },
  },
  raster: {
    net: [conv(3), { layer: 'Tanh' }, conv(3), conv(2)],
    dataset: { chunk: 2 },
    async write(path, rows) {
      await writeScene(`${path}_labels.tif`, [2 * ROWS, 2], (y) => (y >> 1) % 2);
      return writeScene(`${path}.tif`, [2 * ROWS, 2], (y, x) => rows[y >> 1][2 * (y % 2) + x]);
    },
  },
};
const [FIRST, MIDDLE, LAST] = ['0.weight', '2.weight', '3.weight'];

function jobOf(chosen) {
  const { trainer, strategy, data, search, dropout, callbacks } = chosen;
  // A robust strategy needs three updates to differ from the mean.
  const parties = ['a', 'b', 'c', 'd'].slice(0, (ROBUST.includes(strategy) ? 3 : 2) + Number(dropout));
  const { net, dataset } = DATA[data];
  const freezing = (side) => (callbacks === side ? [{ name: 'freeze', layers: [0], after: 1 }] : undefined);
  return {
    parties,
    rounds: ROUNDS,
    seed: SEED,
    nn_define: net.with(-1, { ...net.at(-1), personal: chosen.personal }),
    // Under privacy, a mean over the pixels that have data is refused.
    loss: { loss_fn: 'CrossEntropyLoss', reduction: chosen.privacy && data === 'raster' ? 'sum' : 'mean' },
    // Momentum gives each party a state to lose.
    optimizer: { optimizer: 'SGD', lr: 0.1, momentum: trainer === 'scaffold' ? 0 : 0.5 },
    trainer: {
      name: trainer,
      batch_size: 6,
      callbacks: freezing('trainer'),
      ...(trainer === 'pipeline' && { cuts: [2], microbatches: 2 }),
    },
    strategy: { name: strategy, ...{ krum: { f: 0 }, trimmed_mean: { trim: 0.34 } }[strategy] },
    dataset: { name: data, ...dataset },
    secure_aggregation: chosen.secure,
    compression: chosen.compression,
    search: search === 'none' ? undefined : { mode: search, space: { 'optimizer.lr': [0.1, 0.05] } },
    min_parties: dropout ? parties.length - 1 : undefined,
    privacy: chosen.privacy ? { noise_multiplier: 1, public_scaling: true } : undefined,
    callbacks: freezing('server'),
    // A scene is split by place, which privacy refuses.
    validation: chosen.validation && !(chosen.privacy && data === 'raster') ? { share: 0.5 } : undefined,
  };
}

/** Each party's options: its data and, for a pipeline, a worker. */
async function equip({ data, trainer }, parties) {
  const [folder, log] = [scratch(), recorder()];
  const worker =
    trainer === 'pipeline' && (await startWorker({ listen: '127.0.0.1:0', security: { insecure: true }, log }));
  if (worker) onTestFinished(() => worker.close());
  const options = {};
  for (const name of parties) {
    const random = new Random(SEED, name);
    const rows = Array.from({ length: ROWS }, (_, i) => [0, 1, 2, 3].map(() => 100 * (i % 2) + random.below(150)));
    options[name] = { data: await DATA[data].write(join(folder, name), rows), policy: { smallest_cell: 1 } };
  }
  // The first is interrupted and the last drops out. Any others run the whole net.
  for (const name of worker ? [parties[0], parties.at(-1)] : [])
    options[name].workers = [{ address: worker.address, insecure: true }];
  return { options, workerLog: log };
}

/** Fails a party's task in `DROP_ROUND`. In a secure sum, that is once the others have masked with its keys. */
function dropping(address, secure) {
  let round;
  const down = (task, link) => {
    const call = callOf(task);
    if (call) round = call.name === 'train' && call.input.round;
    return round === DROP_ROUND && stageOf(task) === (secure ? 'mask' : 'train') ? link.fail(task) : true;
  };
  return startRelay(address, { down });
}

/** Runs the job to its end or, to `interrupt` it, until a party has trained a second round that does not count yet. */
async function play(site, job, options, { interrupt = false } = {}) {
  const server = await site.serve(job);
  const relay = job.min_parties && (await dropping(server.address, job.secure_aggregation));
  const parties = job.parties.map((name) =>
    site.party(name, { ...options[name], ...(name === job.parties.at(-1) && { server: relay }) }),
  );
  const all = [server, ...parties];
  if (interrupt) parties[0].log.on(/Round 2\//, () => all.forEach(({ stop }) => stop()));
  const end = ({ finished, failure }) =>
    interrupt ? failure.then((error) => expect(error?.code, error?.message).toBe('stopped')) : finished;
  await Promise.all(all.map(end));
  return parties[0].log.entries.filter(({ event }) => event === 'round');
}

const runFoldersOf = ({ out }, job) => (job.search ? [0, 1].map((k) => join(out, 'configs', String(k))) : [out]);

async function expectTrained(folder, job, chosen) {
  const history = historyOf(folder);
  const counted = (round) => (chosen.dropout && round === DROP_ROUND ? job.parties.slice(0, -1) : job.parties);
  expect(history.map(({ parties }) => parties.toSorted())).toEqual([1, 2, 3].map(counted));
  for (const { train_loss: loss, validation } of history) {
    if (chosen.privacy) expect([loss, validation]).toEqual([null, undefined]);
    else expect([loss > 0, validation?.loss > 0]).toEqual([true, chosen.validation]);
  }
  const models = await Promise.all([1, 2, 3].map((round) => weightsOf(join(folder, checkpointName(round)))));
  for (const name of models[2].keys()) expect(floatsOf(models[2], name).every(Number.isFinite), name).toBe(true);
  const versions = (name) => new Set(models.map((weights) => floatsOf(weights, name).join())).size;
  expect([FIRST, MIDDLE, LAST].map(versions)).toEqual([
    chosen.callbacks === 'none' ? 3 : 1,
    3,
    chosen.personal ? 1 : 3,
  ]);
}

test('the cases hold every allowed pair', () => {
  const held = new Set(CASES.flatMap(pairsIn).map((pair) => JSON.stringify(pair)));
  expect(allPairs(FACTORS).filter((pair) => held.has(JSON.stringify(pair)) !== isAllowed(pair))).toEqual([]);
});

test.each(CASES.map((chosen) => [titleOf(chosen), chosen]))('trains with %s', async (_, chosen) => {
  const [job, site] = [jobOf(chosen), federation()];
  const { options, workerLog } = await equip(chosen, job.parties);
  const before = chosen.resume && (await play(site, job, options, { interrupt: true }));
  const after = await play(site, job, options);

  for (const folder of runFoldersOf(site, job)) await expectTrained(folder, job, chosen);
  if (job.search)
    expect(leaderboardOf(site.out).configurations.map(({ status }) => status)).toEqual(['completed', 'completed']);
  if (chosen.trainer === 'pipeline') expect(workerLog.text()).toMatch(/Opened a stage/);
  const [atServer, ...atParties] = await Promise.all(
    [site.out, ...job.parties.map(site.stateOf)].map((path) => weightsOf(path)),
  );
  for (const weights of atParties) expect(weights.get(MIDDLE)).toEqual(atServer.get(MIDDLE));
  const heads = new Set([atServer, ...atParties].map((weights) => floatsOf(weights, LAST).join()));
  expect(heads.size).toBe(chosen.personal ? job.parties.length + 1 : 1);

  if (!chosen.resume) return;
  // Another private run would have other noise, but the task that is repeated must have the same.
  if (chosen.privacy) return expect(after[0]).toEqual(before.at(-1));
  const unbroken = federation();
  await play(unbroken, job, options);
  const outcomeOf = async (run) => [
    await Promise.all(runFoldersOf(run, job).map(resultOf)),
    await Promise.all(job.parties.map((name) => weightsOf(run.stateOf(name)))),
  ];
  expect(await outcomeOf(site)).toEqual(await outcomeOf(unbroken));
});

const REFUSED = allPairs(FACTORS).filter(ruleAgainst);

test.each(REFUSED.map((pair) => [titleOf(pair), pair]))('refuses %s before it listens', async (_, pair) => {
  const [site, [, ...features]] = [federation(), ruleAgainst(pair)];
  await expect(site.serve(jobOf({ ...PLAIN, ...pair }))).rejects.toThrow(conflict(...features).message);
  expect(existsSync(site.out)).toBe(false);
});
