import { appendFileSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { Accountant } from '#core';
import { checkpointName, readCheckpoint, writeCheckpoint } from '#protocol';
import { succeed } from './support/command.js';
import { federation, historyOf, ISLAND_FLAGS, ISLANDS, penguins, writeJob } from './support/federation.js';
import { callOf, changeCall, startRelay } from './support/relay.js';
import { scratch } from './support/scratch.js';
import { gate, hang, probe, PROBE } from './support/trainers.js';

const PRIVATE = { rounds: 2, privacy: { noise_multiplier: 2, public_scaling: true } };
const ledgerOf = (state) => join(state, 'privacy-ledger.jsonl');
const chargesOf = (state) => readFileSync(ledgerOf(state), 'utf8').split('\n').filter(Boolean).map(JSON.parse);
const epsilonOf = (charges) => new Accountant(charges).epsilon(1e-5);
const roundsOf = ({ log }) => log.entries.filter(({ event }) => event === 'round');

/** Starts the three islands. Dream has `options`. */
const islands = (fed, options = {}, common = {}) =>
  Object.fromEntries(ISLANDS.map((name) => [name, fed.party(name, { ...common, ...(name === 'dream' && options) })]));

/** Runs until Dream has trained round 2, and stops it there before anything is saved or sent. */
async function interrupted(job) {
  const fed = federation();
  const trained = gate();
  const results = [];
  const plugins = [
    probe(async (train, round, party) => {
      const result = await train();
      if (party !== 'dream' || round.round !== 2 || results.push(result.weights) > 1) return result;
      trained.open();
      return hang(round);
    }),
  ];
  const server = await fed.serve({ ...job, ...PROBE }, { plugins });
  const { dream, ...others } = islands(fed, {}, { plugins });
  await trained.opened;
  await dream.stop();
  return { fed, server, others, results, plugins, state: fed.stateOf('dream') };
}

describe.each([true, false])('with secure_aggregation: %s', (secure) => {
  const JOB = { ...PRIVATE, secure_aggregation: secure };

  test('a restarted party repeats a task bit for bit, and pays once', async () => {
    const { fed, server, results, plugins, state } = await interrupted(JOB);
    const before = chargesOf(state);
    expect(before.map(({ round }) => round)).toEqual([1, 2]);
    appendFileSync(ledgerOf(state), '{"format_version":1,"numb');
    const dream = fed.party('dream', { plugins });
    await Promise.all([server.finished, dream.finished]);
    expect(results[1]).toEqual(results[0]);
    expect(chargesOf(state)).toEqual(before);
    expect(roundsOf(dream)[0].epsilon).toBe(epsilonOf(before));
    expect(statSync(ledgerOf(state)).mode & 0o077).toBe(0);
  });

  test.each([
    ['from another saved state', (task) => changeCall(task, { input: { stateRound: 0 } })],
    ['under another schema', (task) => callOf(task).schema.classes.reverse()],
  ])('the same round %s gets a new key and a new charge', async (_, change) => {
    const { fed, server, results, plugins, state } = await interrupted(JOB);
    const down = (task) => void (callOf(task)?.name === 'train' && change(task));
    const dream = fed.party('dream', { plugins, server: await startRelay(server.address, { down }) });
    await dream.log.says(/^Round 2\/2/);
    const charges = chargesOf(state);
    expect(charges.map(({ round }) => round)).toEqual([1, 2, 2]);
    expect(charges[2].key).not.toBe(charges[1].key);
    expect(results[1]).not.toEqual(results[0]);
    expect(roundsOf(dream)[0].epsilon).toBe(epsilonOf(charges));
  });

  test('the same round on a model that differs in one value gets a new key and a new charge', async () => {
    const { fed, server, others, plugins, state } = await interrupted(JOB);
    await Promise.all([server, ...Object.values(others)].map(({ stop }) => stop()));
    const path = join(fed.out, checkpointName(1));
    const checkpoint = await readCheckpoint(path);
    checkpoint.weights.get('2.bias').data[0] += 1e-3;
    await writeCheckpoint(path, checkpoint);
    await fed.run({ ...JOB, ...PROBE }, { plugins });
    const charges = chargesOf(state);
    expect(charges.map(({ round }) => round)).toEqual([1, 2, 2]);
    expect(charges[2].key).not.toBe(charges[1].key);
  });

  test('a new job gets new noise, and stops at what is left of the budget', async () => {
    const fed = federation();
    const state = fed.stateOf('dream');
    await fed.run(JOB);
    const first = chargesOf(state);
    const budget = (epsilonOf([...first, first[0]]) + epsilonOf([...first, ...first])) / 2;
    const policy = { privacy: { epsilon: budget, public_scaling: true } };

    const server = await fed.serve(JOB, { out: join(fed.folder, 'second') });
    const { dream } = islands(fed, { policy });
    expect(await dream.failure).toMatchObject({ code: 'policy' });
    await server.log.says(/dream cannot take part: Round 2 would take the party past its privacy budget/);
    expect(dream.log.text()).toMatch(/does not last for all of the job's rounds/);
    const charges = chargesOf(state);
    expect(charges.map(({ round }) => round)).toEqual([1, 2, 1]);
    expect(new Set(charges.map(({ key }) => key)).size).toBe(3);
    expect(roundsOf(dream)).toMatchObject([{ epsilon: epsilonOf([first[0]]), total_epsilon: epsilonOf(charges) }]);

    expect((await fed.party('dream', { policy }).failure).message).toMatch(/past its privacy budget/);
    expect(chargesOf(state)).toEqual(charges);
  });

  test('no loss, validation or column sum leaves a party', async () => {
    const fed = federation();
    const dataset = { label: 'Species', scale: 'none' };
    const server = await fed.serve({ ...JOB, privacy: { epsilon: 3 }, dataset });
    const [stages, sent] = [new Map(), []];
    const relay = await startRelay(server.address, {
      down: (task) => void stages.set(task.id, callOf(task)?.name),
      up: ({ message }) => void (message?.$case === 'result' && sent.push(message.value)),
    });
    const parties = islands(fed, {}, { server: relay, validate: penguins('test') });
    const { checkpoint } = await server.finished;

    expect([...stages.values()]).not.toContain('moments');
    const validations = sent.filter(({ taskId }) => stages.get(taskId) === 'validate-locally');
    expect(validations.map(({ tensors, outputJson, ownMeasures }) => [tensors, outputJson, ownMeasures])).toEqual(
      Array(6).fill([[], '', {}]),
    );
    const updates = sent.filter(({ taskId }) => stages.get(taskId) === 'train');
    expect(new Set(updates.flatMap(({ ownMeasures }) => Object.keys(ownMeasures)))).toEqual(
      new Set(secure ? [] : ['epsilon']),
    );
    expect(updates.map(({ outputJson }) => JSON.parse(outputJson).report?.loss)).toEqual(
      Array(6).fill(secure ? undefined : 0),
    );
    expect(parties.dream.log.text()).toMatch(/Round 2\/2: own loss \d.*; epsilon \d/);
    expect(parties.dream.log.text()).toMatch(/Round 2: own validation loss/);

    const spent = ISLANDS.map((name) => epsilonOf(chargesOf(fed.stateOf(name))));
    for (const epsilon of spent) expect(epsilon > 2.99 && epsilon <= 3).toBe(true);
    const privacy = { ...(!secure && { epsilon: Math.max(...spent) }), epsilon_limit: 3, delta: 1e-5 };
    expect(historyOf(fed.out)[1]).toEqual({ round: 2, train_loss: null, parties: ISLANDS, privacy });
    expect(checkpoint).toMatchObject({ lossHistory: [], bestRound: 2 });
  });
});

test('the same round on changed data gets a new key and a new charge', async () => {
  const { fed, server, plugins, state } = await interrupted(PRIVATE);
  const data = join(fed.folder, 'dream.csv');
  const [header, ...lines] = readFileSync(penguins('dream'), 'utf8').trimEnd().split('\n');
  writeFileSync(data, [header, ...lines.reverse()].join('\n'));
  fed.party('dream', { plugins, data, acceptDataChange: true });
  await server.finished;
  expect(chargesOf(state).map(({ round }) => round)).toEqual([1, 2, 2]);
});

test('a trainer that runs two loops at once pays for both, with two keys', async () => {
  const fed = federation();
  const plugins = [probe(async (train) => (await Promise.all([train(), train()]))[0])];
  await fed.run({ ...PRIVATE, ...PROBE, rounds: 1 }, { plugins });
  const charges = chargesOf(fed.stateOf('dream'));
  expect(charges.map(({ number, round }) => `${number} ${round}`)).toEqual(['1 1', '2 1']);
  expect(charges[0].key).not.toBe(charges[1].key);
});

test('a party that has lost its ledger does not go on', async () => {
  const { fed, plugins, state } = await interrupted(PRIVATE);
  const lines = readFileSync(ledgerOf(state), 'utf8').split('\n');
  const failureWith = async (text) => {
    if (text === undefined) rmSync(ledgerOf(state));
    else writeFileSync(ledgerOf(state), text);
    return (await fed.party('dream', { plugins }).failure).message;
  };
  expect(await failureWith(`${lines[1]}\n`)).toMatch(/has charge 2 on line 1/);
  expect(await failureWith(`${lines[0].slice(9)}\n`)).toMatch(/line 1, is damaged/);
  expect(await failureWith(`${lines[0].replace(':2,', ':3,')}\n`)).toMatch(/format version 3/);
  expect(await failureWith(undefined)).toMatch(/has 0 of this party's 2 charges/);
  rmSync(join(state, 'privacy-charges.json'));
  expect(await failureWith('')).toMatch(/has no charge for round 1/);
});

test('a target epsilon holds when a finished run is given more rounds', async () => {
  const fed = federation();
  const job = { ...PRIVATE, privacy: { epsilon: 2, public_scaling: true } };
  await fed.run(job);
  await fed.serve({ ...job, rounds: 3 });
  expect((await islands(fed).dream.failure).message).toMatch(
    /Round 3 would take the party past the job's privacy.epsilon/,
  );
  expect(chargesOf(fed.stateOf('dream'))).toHaveLength(2);
});

test('a warm start does not bring back an optimizer state that has no noise', async () => {
  const fed = federation();
  await fed.run({ rounds: 1 });
  const states = [];
  const plugins = [probe((train, round) => (states.push(round.optimizerState.size), train()))];
  const job = { ...PROBE, rounds: 1, privacy: { noise_multiplier: 2 }, initial_weights: fed.out };
  await fed.run(job, { plugins, out: join(fed.folder, 'second') });
  expect(states).toEqual([0, 0, 0]);
});

test.each([
  [{ privacy: undefined }, /it runs without differential privacy/],
  [{}, /its public_scaling asks for the columns' exact means/],
])('a policy that demands privacy refuses %j', async (changes, message) => {
  const fed = federation();
  await fed.serve({ ...PRIVATE, ...changes });
  const failure = await fed.party('dream', { policy: { privacy: { epsilon: 8 } } }).failure;
  expect(failure).toMatchObject({ code: 'policy' });
  expect(failure.message).toMatch(message);
});

test('scaling that is neither declared nor public is refused, and a party gives no column sums', async () => {
  const job = { ...PRIVATE, privacy: { noise_multiplier: 2 } };
  await expect(federation().run(job)).rejects.toThrow(/Declare them under dataset.scaling/);

  const fed = federation();
  const server = await fed.serve({ ...job, secure_aggregation: false, dataset: { label: 'Species', scale: 'none' } });
  const down = (task) =>
    void (callOf(task)?.name === 'prepare' && changeCall(task, { name: 'moments', input: { power: 1 } }));
  const { dream } = islands(fed, { server: await startRelay(server.address, { down }) });
  expect((await dream.failure).message).toMatch(/asks for column sums, against its job's privacy/);
});

test('the commands train a useful model, and show the run and the ledger', async () => {
  const folder = scratch();
  const out = join(folder, 'run');
  const job = writeJob(folder, {
    rounds: 10,
    trainer: { name: 'scaffold', batch_size: 32 },
    optimizer: { optimizer: 'SGD', lr: 0.5 },
    nn_define: [{ layer: 'Linear', out_features: 3 }],
    privacy: { epsilon: 20, public_scaling: true },
    party_measures: true,
  });
  const { stdout } = await succeed('simulate', job, ...ISLAND_FLAGS, '--validate', penguins('test'), '--out', out);
  expect(stdout).toMatch(/Privacy: epsilon at most (19\.9|20\.0)\d\d at delta 0.00001. The training loss is withheld/);
  const last = historyOf(out).at(-1);
  expect(last.validation.accuracy).toBeGreaterThan(0.7);

  const state = join(out, 'parties', 'dream');
  const charges = chargesOf(state);
  expect(last.by_party.dream).toEqual({ training: { epsilon: epsilonOf(charges) } });
  const [run, table, json] = await Promise.all(
    [[out], [state], [state, '--json']].map((args) => succeed('status', ...args)),
  );
  expect(run.stdout).toMatch(/Train loss +withheld\nPrivacy +epsilon at most/);
  expect(table.stdout).toMatch(/All runs together have spent epsilon (19\.9|20\.0)/);
  expect(JSON.parse(json.stdout)).toMatchObject({ epsilon: epsilonOf(charges), runs: [{ charges: 10 }] });
  expect(table.stdout + json.stdout).not.toContain(charges[0].key);
});
