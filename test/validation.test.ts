import { readFileSync, rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { floatTensor, writeSafetensors } from 'entente/core';
import { defineDataset, TrainedModel, z } from 'entente/trainers';
import { describe, expect, test } from 'vitest';
import { expectClose } from './support/close.js';
import { entente, succeed } from './support/command.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, writeJob } from './support/federation.js';
import { runAll } from './support/points.js';
import { callOf, startRelay } from './support/relay.js';
import { folderWith } from './support/saved-model.js';

const diagnosticsOf = (out) => JSON.parse(readFileSync(join(out, 'diagnostics.json'), 'utf8'));
const validatedRounds = (out) => historyOf(out).flatMap(({ round, validation }) => (validation ? [round] : []));
const PLAIN = { secure_aggregation: false };
const ANY_CELL = { policy: { smallest_cell: 1 } };
const SHARE = { validation: { share: 0.25 } };

/** A federation on generated tables: `{ party: ['x,y', ...lines] }`. */
function siteWith(tables) {
  const site = federation();
  const fileOf = (name) => join(site.folder, `${name}.csv`);
  for (const [name, lines] of Object.entries(tables)) writeFileSync(fileOf(name), `${lines.join('\n')}\n`);
  return { ...site, fileOf };
}

const LINE = {
  parties: ['a', 'b'],
  rounds: 1,
  nn_define: [{ layer: 'Linear', out_features: 1 }],
  loss: { loss_fn: 'MSELoss' },
  optimizer: { optimizer: 'SGD', lr: 0.1 },
  trainer: { batch_size: 2, shuffle: false },
  dataset: {},
};

describe('validation.every', () => {
  test('validates every N rounds and the last, keeps its rhythm when rounds rise, and changes no weight', async () => {
    const [site, unbroken] = [federation(), federation()];
    const job = { ...PLAIN, validation: { every: 2, share: 0.25 } };
    await site.run({ ...job, rounds: 3 });
    expect(validatedRounds(site.out)).toEqual([2, 3]);
    const { weights } = await site.run({ ...job, rounds: 5 });
    expect(validatedRounds(site.out)).toEqual([2, 3, 4, 5]);
    expect(weights).toEqual((await unbroken.run({ ...PLAIN, ...SHARE, rounds: 5 })).weights);
    expect(historyOf(site.out).at(-1).validation).toEqual(historyOf(unbroken.out).at(-1).validation);
  });

  test('a round that a callback makes the last is validated too, at the server and at the parties', async () => {
    const callbacks = [{ name: 'convergence', rule: 'diff', tol: 100 }];
    const job = { ...PLAIN, rounds: 9, callbacks, validation: { every: 5, share: 0.25 } };
    const site = federation();
    const { last } = await site.run(job, { validate: penguins('test'), threads: 2 });
    expect(last).toMatchObject({ round: 2, validation: { rows: 68 }, party_validation: { rows: 72 } });
    expect(validatedRounds(site.out)).toEqual([2]);
    expect(diagnosticsOf(site.out).last).toMatchObject({ round: 2, source: 'server', rows: 68 });
  });
});

test("a party's min_peers keeps its tally back where nobody else validates, even if the job asks for it", async () => {
  const lastWith = async (policy) => {
    const own = (name) => (name === 'dream' ? { validate: penguins('test'), policy } : {});
    return (await federation().run({ rounds: 1, party_measures: true }, {}, own)).last;
  };
  expect((await lastWith({})).validation.rows).toBe(68);
  expect((await lastWith({ min_peers: 2 })).validation).toBeUndefined();
});

describe("a policy's tallies: false", () => {
  const job = { ...LINE, ...PLAIN, ...SHARE };
  const withheld = { policy: { tallies: false } };
  const rows = ['x,y', ...Array.from({ length: 80 }, (_, i) => `${i},${i % 3}`)];

  async function run(atB, up) {
    const site = siteWith({ a: rows, b: rows });
    const server = await site.serve(job);
    const relay = await startRelay(server.address, { up });
    site.party('a', { data: site.fileOf('a') });
    site.party('b', { server: relay, data: site.fileOf('b'), ...atB });
    return { ...(await server.finished), said: server.log.text(), site };
  }

  test('leaves its rows out of the measures, changes no weight, and refuses rounds: 0', async () => {
    const [open, closed] = [await run({}), await run(withheld)];
    expect(open.last.validation.rows).toBe(2 * closed.last.validation.rows);
    expect(closed.checkpoint.weights).toEqual(open.checkpoint.weights);
    expect(closed.said).toMatch(/lacks the rows of b, whose policy/);
    const site = federation();
    await site.serve({ ...job, rounds: 0, initial_weights: open.site.out });
    const { failure } = site.party('b', { data: open.site.fileOf('b'), ...withheld });
    expect((await failure).message).toMatch(/rounds: 0 needs tallies.*the policy's tallies/);
  });

  test('holds against a server that asks all the same', async () => {
    const { last, said } = await run(withheld, ({ message }) => {
      if (message?.$case === 'join') message.value.detailsJson = JSON.stringify({ validates: true });
    });
    expect(last.validation.rows).toBe((await run(withheld)).last.validation.rows);
    expect(said).toMatch(/goes on without b/);
  });
});

test.each([
  ['--device', { device: 'cuda' }],
  ['--threads', { threads: 2 }],
  ['--data-format', { format: { decimal: 'comma' } }],
])('a server without validation data refuses %s', (flag, option) =>
  expect(federation().serve({}, option)).rejects.toThrow(`remove ${flag}.`),
);

describe('validation.share', () => {
  // Row i has x = 2^i, so the bits of a sum of x say which rows are in it.
  const table = (rows) => ['x,y', ...Array.from({ length: rows }, (_, i) => `${2 ** i},${i}`)];

  test('gives the bits of a run on files without the held-out rows, and the measures of those rows', async () => {
    const tables = { a: table(12), b: table(5) };
    const sides = {};
    for (const party of ['a', 'b']) {
      const alone = siteWith(tables);
      const { checkpoint, last } = await runAll(
        alone,
        { ...LINE, ...PLAIN, ...SHARE, parties: [party] },
        alone.fileOf,
        {},
        ANY_CELL,
      );
      const [header, ...lines] = tables[party];
      const sum = Math.round(checkpoint.meta.schema.columns[0].mean * (lines.length - last.validation.rows));
      sides[party] = [header, ...lines.filter((_, i) => sum & (1 << i))];
      sides[`${party}-held`] = [header, ...lines.filter((_, i) => !(sum & (1 << i)))];
    }
    expect(Object.values(sides).map((lines) => lines.length - 1)).toEqual([10, 2, 3, 2]);

    const [shared, cut] = [siteWith(tables), siteWith(sides)];
    const drawn = await runAll(shared, { ...LINE, ...SHARE }, shared.fileOf, {}, ANY_CELL);
    // A party's own file goes before the share.
    const server = await cut.serve({ ...LINE, ...SHARE });
    for (const name of LINE.parties)
      cut.party(name, { data: cut.fileOf(name), validate: cut.fileOf(`${name}-held`), ...ANY_CELL });
    const given = await server.finished;
    expect(drawn.checkpoint.weights).toEqual(given.checkpoint.weights);
    expect(drawn.checkpoint.meta.schema).toEqual(given.checkpoint.meta.schema);
    expect(drawn.last).toEqual(given.last);
  });

  test('under privacy, rows are sampled from those that are left', async () => {
    const site = siteWith({ a: table(20), b: table(20) });
    const privacy = { epsilon: 5, delta: 1e-3, max_grad_norm: 1, public_scaling: true };
    const server = await site.serve({ ...LINE, ...SHARE, privacy, trainer: { batch_size: 3 } });
    const [party] = LINE.parties.map((name) => site.party(name, { data: site.fileOf(name) }));
    expect((await server.finished).last.validation).toBeUndefined();
    expect(party.log.entries.find(({ event }) => event === 'privacy').rate).toBe(3 / 15);
    expect(party.log.entries.find(({ event }) => event === 'validation').measures.rows).toBe(5);
  });

  test('a party cannot change sides in mid-run by adding --validate', async () => {
    const site = federation();
    await site.run({ ...PLAIN, ...SHARE, rounds: 1 });
    await site.serve({ ...PLAIN, ...SHARE, rounds: 2 });
    const { failure } = site.party('dream', { validate: penguins('test') });
    expect((await failure).message).toMatch(/--validate was added or dropped/);
  });

  test("splits a plugin's data set, and refuses one whose scaling would count the held-out rows", async () => {
    const counting = (honours) =>
      defineDataset({
        name: 'counting',
        version: '1',
        settings: z.strictObject({}),
        open: async () => ({
          rows: 8,
          labelled: true,
          description: {
            columns: [{ name: 'x', kind: 'number', categories: [] }],
            ...{ rowShape: [], label: 'y', classes: [], labelShape: [1] },
          },
          fingerprint: () => 'eight',
          moments: (_, power, positions) => Float64Array.of(honours && positions ? positions.length : 8, 0),
          encode: () => ({
            rows: 8,
            read: (rows) => ({
              x: floatTensor([...rows], [rows.length, 1]),
              y: floatTensor([...rows], [rows.length, 1]),
            }),
          }),
          ids: () => undefined,
        }),
      });
    const job = {
      ...LINE,
      ...PLAIN,
      ...SHARE,
      optimizer: { optimizer: 'SGD', lr: 0.001 },
      dataset: { name: 'counting' },
    };
    const run = (honours) =>
      runAll(federation(), job, () => penguins('test'), { plugins: [counting(honours)] }, ANY_CELL);
    expect((await run(true)).last.validation.rows).toBe(8);
    await expect(run(false)).rejects.toThrow(/"counting" ignores the positions/);
  });
});

describe('dataset.group', () => {
  const patients = (from, to) => [
    'patient,x,y',
    ...Array.from({ length: 7 * (to - from) }, (_, i) => `secret-${from + (i % (to - from))},${i},${i % 2}`),
  ];
  const GROUPED = { ...LINE, ...SHARE, dataset: { group: 'patient' } };

  test('keeps each patient on one side, is no input, and never leaves the party', async () => {
    const site = siteWith({ a: patients(0, 60), b: patients(60, 65), test: patients(65, 75), leaky: patients(64, 74) });
    const server = await site.serve(GROUPED, { validate: site.fileOf('test') });
    const sent = [];
    const relay = await startRelay(server.address, { up: ({ message }) => void sent.push(message) });
    const leaky = await site.party('b', { data: site.fileOf('b'), validate: site.fileOf('leaky') }).failure;
    expect(leaky).toMatchObject({ code: 'data', message: expect.stringMatching(/have 1 group in common/) });
    const first = site.party('a', { server: relay, data: site.fileOf('a') });
    site.party('b', { server: relay, data: site.fileOf('b'), validate: site.fileOf('test') });
    const { checkpoint, last } = await server.finished;
    const held = Number(/Holding (\d+) rows/.exec(first.log.text())[1]);
    expect([held % 7, last.party_validation.rows]).toEqual([0, held + 70]);
    expect(checkpoint.meta.schema.columns.map(({ name }) => name)).toEqual(['x']);
    expect(JSON.stringify(sent)).not.toMatch(/secret|patient/);
  });

  test('counts people, not rows: a party with too few tells nothing of them, and the run goes on', async () => {
    const nameless = patients(0, 20).map((line) => line.replace(/^.*?,/, ''));
    const site = siteWith({
      many: patients(0, 20),
      nine: patients(20, 29),
      ten: patients(30, 40),
      others: patients(40, 49),
      nameless,
    });
    const files = { a: ['many', 'ten'], b: ['many', 'ten'], c: ['nine', 'others'], d: ['many', 'nameless'] };
    const server = await site.serve({ ...GROUPED, parties: Object.keys(files), party_measures: true });
    const [, , c, d] = Object.entries(files).map(([name, [data, validate]]) =>
      site.party(name, { data: site.fileOf(data), validate: site.fileOf(validate), policy: { party_measures: true } }),
    );
    const { last } = await server.finished;
    expect([last.parties, last.validation.rows]).toEqual([['a', 'b', 'c', 'd'], 140]);
    expect(Object.keys(last.by_party)).toEqual(['a', 'b', 'd']);
    expect(last.by_party.d.validation).toBeUndefined();
    expect(server.log.text()).toMatch(/lacks the rows of c and d, .*fewer than its smallest cell/);
    expect(c.log.text()).toMatch(/tells nothing .* validates on 9 people, and its smallest cell is 10/);
    expect(d.log.text()).toMatch(/tells nothing .* lacks the column that dataset.group names/);
  });
});

describe('measures from sums', () => {
  const scored = (from, rows) => [
    'x,y',
    ...Array.from({ length: rows }, (_, i) => {
      const rank = ((from + i) * 37) % 301;
      return `${rank / 50 - 3},${Number(rank + ((rank * 7919) % 200) > 250)}`;
    }),
  ];
  const TABLES = { a: scored(0, 120), b: scored(120, 85), c: scored(205, 90), all: scored(0, 295), few: scored(0, 9) };

  async function evaluation(changes) {
    const site = siteWith(TABLES);
    const start = join(site.folder, 'start.safetensors');
    await writeSafetensors(start, new Map([['0.weight', floatTensor([1], [1, 1])]]));
    const job = {
      ...LINE,
      parties: ['a', 'b', 'c'],
      rounds: 0,
      nn_define: [{ layer: 'Linear', out_features: 1, bias: false }],
      loss: { loss_fn: 'BCEWithLogitsLoss' },
      dataset: { scale: 'none' },
      initial_weights: start,
      ...changes,
    };
    const through = async (down) => {
      const server = await site.serve(job);
      const relay = await startRelay(server.address, { down });
      const parties = job.parties.map((name) => site.party(name, { server: relay, data: site.fileOf(name) }));
      return { server, parties };
    };
    return { site, job, through };
  }

  test.each([true, false])(
    'are those of the pooled rows, but for the order in a group (masked: %s)',
    async (masked) => {
      const { site, job } = await evaluation({ secure_aggregation: masked });
      const { last } = await runAll(site, job, site.fileOf);
      const model = await TrainedModel.load(site.out);
      const exact = await model.evaluate(site.fileOf('all')).finally(() => model.close());
      expect(Object.keys(last.validation)).toEqual(Object.keys(exact));
      const others = ({ loss, accuracy, precision, recall, f1, rows }) => [loss, accuracy, precision, recall, f1, rows];
      expectClose(others(last.validation), others(exact), 1e-6);
      expectClose([last.validation.auc], [exact.auc], 0.03);
      expectClose([last.validation.ks], [exact.ks], 0.1);
    },
  );

  test("a party's own measures follow from its groups, and only its log has the exact ones", async () => {
    const { site, job } = await evaluation({ party_measures: true });
    const server = await site.serve(job);
    // One group of all its rows, one of each row, and the usual.
    const cells = { a: 120, b: 1, c: undefined };
    const parties = Object.entries(cells).map(([name, cell]) =>
      site.party(name, { data: site.fileOf(name), policy: { party_measures: true, smallest_cell: cell } }),
    );
    const { by_party: told } = (await server.finished).last;
    const [a, b, c] = parties.map(({ log }) => log.entries.find(({ event }) => event === 'validation').measures);
    expect(a.auc).toBeGreaterThan(0.8);
    expect(told.a.validation).toMatchObject({ auc: 0.5, ks: 0, loss: a.loss });
    expect(told.b.validation).toEqual(b);
    expect(told.c.validation.auc).not.toBe(c.auc);
  });

  test('an evaluation goes on without a party of nine rows, unless that leaves a sum of one', async () => {
    const [three, two] = [await evaluation(), await evaluation({ parties: ['a', 'c'] })];
    const run = ({ site, job }) => runAll(site, job, (name) => site.fileOf(name === 'c' ? 'few' : name));
    expect((await run(three)).last).toMatchObject({ parties: ['a', 'b'], validation: { rows: 205 } });
    await expect(run(two)).rejects.toThrow(/Too few parties can be measured without c/);
  });

  test("a search's training measures leave out a party of nine rows", async () => {
    const search = { mode: 'federated', training_measures: true, space: { 'optimizer.lr': [0.1] } };
    const { site, job } = await evaluation({ rounds: 1, initial_weights: undefined, search });
    const { last } = await runAll(site, job, (name) => site.fileOf(name === 'c' ? 'few' : name));
    expect(last).toMatchObject({ parties: ['a', 'b', 'c'], training: { rows: 205 } });
  });

  test('an evaluation takes no sum without a party that it needs, and can be run again', async () => {
    const { through } = await evaluation();
    const refused = await through(
      (task, link) => !(link.party === 'c' && callOf(task)?.name === 'validate') || link.fail(task, 'data'),
    );
    expect((await refused.server.failure).message).toMatch(/The evaluation needs 3 parties, but c does not count/);
    await Promise.all(refused.parties.map(({ failure }) => failure));
    expect((await (await through()).server.finished).last.parties).toEqual(['a', 'b', 'c']);
  });
});

test('diagnostics.json follows the newest and the best round, and is mended on resuming', async () => {
  const site = federation();
  const job = { ...PLAIN, ...SHARE, optimizer: { optimizer: 'Adam', lr: 0.02, maximize: true }, rounds: 3 };
  const { last, checkpoint } = await site.run(job);
  const stored = diagnosticsOf(site.out);
  expect(checkpoint.bestRound).toBe(1);
  expect(stored).toMatchObject({ format_version: 1, last: { round: 3, source: 'parties' }, best: { round: 1 } });
  const { classes, counts, mixed = 0 } = stored.last.confusion;
  expect(classes).toEqual(checkpoint.meta.schema.classes);
  expect(counts.flat().reduce((sum, count) => sum + count, mixed)).toBe(last.validation.rows);
  const unseenHits =
    Math.round(last.validation.rows * last.validation.accuracy) - counts.reduce((sum, row, i) => sum + row[i], 0);
  expect(unseenHits).toSatisfy((hits) => hits >= 0 && hits <= mixed);
  rmSync(join(site.out, 'diagnostics.json'));
  await (
    await site.serve(job)
  ).finished;
  expect(diagnosticsOf(site.out)).toEqual(stored);
});

describe('rounds: 0', () => {
  const personal = [
    { layer: 'Linear', out_features: 8 },
    { layer: 'Linear', out_features: 3, personal: true },
  ];

  test("repeats a run's last validation, with each party's personal layers, and trains nothing", async () => {
    const [trained, site] = [federation(), federation()];
    const job = { ...SHARE, nn_define: personal, rounds: 1 };
    const earlier = await trained.run(job);
    const evaluating = { ...job, rounds: 0, initial_weights: trained.out, party_measures: true };
    const withState = (name) => ({ state: trained.stateOf(name) });
    const { last, weights } = await site.run(evaluating, {}, withState);
    expect(last).toMatchObject({ round: 0, parties: ISLANDS, validation: earlier.last.validation });
    expect(Object.keys(last.by_party)).toEqual(ISLANDS);
    expect(weights).toEqual(earlier.weights);
    expect(historyOf(site.out)).toMatchObject([{ round: 0, train_loss: null }]);
    expect(manifestOf(site.out)).toMatchObject({ status: 'completed', models: { best: { round: 0 } } });

    const again = await site.serve(evaluating);
    expect((await again.finished).last.validation).toEqual(last.validation);
    expect(again.log.text()).toMatch(/already complete/);
    await expect(site.serve({ ...evaluating, rounds: 1 })).rejects.toThrow(/evaluation_only was true/);
    await expect(federation().run(evaluating)).rejects.toThrow(/personal layers, and this party holds none/);
  });

  test('refuses what it cannot measure', async () => {
    const trained = federation();
    await trained.run({ ...PLAIN, rounds: 1 });
    const given = { rounds: 0, initial_weights: trained.out };
    await expect(federation().serve({ rounds: 0 })).rejects.toThrow(/Name it under initial_weights/);
    const privacy = { epsilon: 1, delta: 1e-5, max_grad_norm: 1 };
    await expect(federation().serve({ ...given, privacy })).rejects.toThrow(/privacy forbids them to leave/);
    const redrawn = [
      { layer: 'Linear', out_features: 8 },
      { layer: 'ReLU' },
      { layer: 'Linear', out_features: 3, reinitialize: true },
    ];
    await expect(federation().run({ ...given, nn_define: redrawn })).rejects.toThrow(/a layer that was drawn anew/);
  });
});

describe('the command', () => {
  test('simulate holds a share out of each part of one file, and prints an evaluation', async () => {
    const trained = federation();
    await trained.run({ ...PLAIN, rounds: 1 });
    const job = writeJob(trained.folder, {
      ...PLAIN,
      rounds: 0,
      initial_weights: trained.out,
      validation: { share: 0.5 },
    });
    const flags = ['--data', penguins('test'), '--parties', '2', '--validate', penguins('test')];
    const { stdout } = await succeed('simulate', job, ...flags, '--out', join(trained.folder, 'evaluation'));
    expect(stdout).toMatch(/Evaluated the given model at 2 parties.*all parties +39 .*the server's data +68 /s);
    const compared = await entente('simulate', job, ...flags, '--baselines', '--out', join(trained.folder, 'alone'));
    expect(compared).toMatchObject({ code: 2, stderr: expect.stringMatching(/this run trains nothing/) });
  });

  test("check holds a job against a party's policy", async () => {
    const path = folderWith({ 'loose.json': { trainers: ['fedavg'] }, 'tight.json': { max_parameters: 10 } });
    const job = writeJob(path('.'), { ...SHARE, strategy: { name: 'at-the-server' } });
    const check = (policy) => entente('check', job, '--data', penguins('dream'), '--policy', path(policy));
    const [allowed, refused] = await Promise.all([check('loose.json'), check('tight.json')]);
    expect(allowed).toMatchObject({ code: 0, stderr: expect.stringMatching(/unless it has a plugin/) });
    expect(allowed.stdout).toMatch(/holds 24 rows out.*the policy allows it/s);
    expect(refused).toMatchObject({ code: 2, stderr: expect.stringMatching(/the policy's max_parameters/) });
  });
});
