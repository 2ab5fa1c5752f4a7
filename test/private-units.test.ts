// Whom a guarantee is for, at which delta, and where a simulation keeps its secrets.
import { cpSync, readdirSync, readFileSync, rmSync, statSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { Accountant } from '#core';
import { checkpointName, readCheckpoint } from '#protocol';
import { entente, start, succeed } from './support/command.js';
import { federation, historyOf, ISLANDS, penguins, writeJob } from './support/federation.js';
import { scratch } from './support/scratch.js';

const PRIVATE = { rounds: 3, privacy: { epsilon: 4, public_scaling: true } };
const ledgerOf = (state) => join(state, 'privacy-ledger.jsonl');
const chargesOf = (state) => readFileSync(ledgerOf(state), 'utf8').split('\n').filter(Boolean).map(JSON.parse);
const writeCharges = (state, charges) =>
  writeFileSync(ledgerOf(state), charges.map((charge) => `${JSON.stringify(charge)}\n`).join(''));
const asReleased = (charges) => charges.map((charge) => ({ ...charge, format_version: 1, unit: undefined }));

/** So many people with three rows each. */
function visits(folder, people) {
  const path = join(folder, `visits-${people}.csv`);
  const rows = Array.from({ length: 3 * people }, (_, i) => `p${i % people},${i % 7},${'abc'[i % 3]}`);
  writeFileSync(path, ['patient,dose,kind', ...rows].join('\n'));
  return path;
}
const BY_PATIENT = { dataset: { label: 'kind', group: 'patient', classes: ['a', 'b', 'c'], scale: 'none' } };

test('a job that names a group samples and charges people, and check says so', async () => {
  const site = federation();
  const job = { ...PRIVATE, ...BY_PATIENT, rounds: 1, trainer: { batch_size: 10 } };
  const data = visits(site.folder, 40);
  await site.run(job, {}, () => ({ data }));
  expect(chargesOf(site.stateOf('dream'))).toMatchObject([{ unit: 'person', rate: 10 / 40, steps: 4 }]);
  const { stdout } = await succeed('check', writeJob(site.folder, job), '--data', data);
  expect(stdout).toMatch(/protects each of 40 people, at delta 0.00001/);
});

test('a delta that lets a row show is refused by check and by the party, before any charge', async () => {
  const site = federation();
  const job = { ...PRIVATE, privacy: { ...PRIVATE.privacy, delta: 0.05 } };
  const refusal = /privacy.delta: 0.05 is at least one over/;
  const checked = await entente('check', writeJob(site.folder, job), '--data', penguins('dream'));
  expect(checked).toMatchObject({ code: 2, stderr: expect.stringMatching(refusal) });
  await site.serve(job);
  expect((await site.party('dream').failure).message).toMatch(refusal);
});

test('a party of 100,000 rows sets its noise for, and is charged at, a smaller delta', async () => {
  const site = federation();
  const [large, small] = [visits(site.folder, 33_334), visits(site.folder, 40)];
  const dataset = { ...BY_PATIENT.dataset, group: undefined, features: ['dose'] };
  const job = { ...PRIVATE, rounds: 1, dataset, trainer: { batch_size: 100, local_steps: 2 } };
  await site.run(job, {}, (name) => ({ data: name === 'dream' ? large : small }));
  const charges = chargesOf(site.stateOf('dream'));
  expect([charges[0].delta, chargesOf(site.stateOf('biscoe'))[0].delta]).toEqual([1e-7, 1e-5]);
  expect(new Accountant(charges).epsilon(1e-7)).toBeCloseTo(4, 1);
});

test('a run whose ledger 0.1.0 began goes on for rows, with a warning', async () => {
  const site = federation();
  const job = { ...BY_PATIENT, privacy: { noise_multiplier: 2 }, trainer: { batch_size: 10 } };
  const data = visits(site.folder, 40);
  await site.run({ ...job, rounds: 1 }, {}, () => ({ data }));
  const state = site.stateOf('dream');
  writeCharges(state, asReleased(chargesOf(state)));
  const { parties } = await site.run({ ...job, rounds: 2 }, {}, () => ({ data }));
  expect(chargesOf(state).at(-1)).toMatchObject({ unit: 'row', rate: 10 / 120 });
  expect(parties[1].log.text()).toMatch(/began with a guarantee for each row/);
});

/** A private simulation of two parties, whose user keeps their own state in `home`. */
function simulation(changes = {}) {
  const folder = scratch();
  const out = join(folder, 'run');
  const parties = ISLANDS.slice(0, 2);
  const flags = parties.flatMap((name) => ['--party', `${name}=${penguins(name)}`]);
  const args = ['simulate', writeJob(folder, { ...PRIVATE, parties, ...changes }), ...flags, '--out', out];
  const run = async (home = 'home') => {
    const result = await start(args, { env: { ...process.env, XDG_STATE_HOME: join(folder, home) } }).ended;
    expect(result.code, result.stderr).toBe(0);
    return result;
  };
  /** As if it had been killed just before the last round counted. */
  const loseLastRound = () => {
    for (const name of [checkpointName(3), 'train_result.json']) rmSync(join(out, name));
  };
  const everything = () =>
    readdirSync(out, { recursive: true })
      .filter((name) => statSync(join(out, name)).isFile())
      .map((name) => readFileSync(join(out, name), 'latin1'))
      .join();
  return { folder, out, state: join(out, 'parties/dream'), run, loseLastRound, everything };
}

test("a simulation's folder holds no key, and a repeated round is free only where its secret is", async () => {
  const { folder, out, state, run, loseLastRound, everything } = simulation({
    privacy: { noise_multiplier: 2, public_scaling: true },
  });
  const weights = async () => (await readCheckpoint(join(out, checkpointName(3)))).weights;
  await run();
  const [charges, first] = [chargesOf(state), await weights()];
  const secretFile = join(folder, 'home/entente/noise-secret.json');
  expect(charges.map(({ key }) => key)).toEqual([undefined, undefined, undefined]);
  expect(everything()).not.toContain(JSON.parse(readFileSync(secretFile, 'utf8')).secret);
  expect(statSync(secretFile).mode & 0o077).toBe(0);

  loseLastRound();
  await run();
  expect([chargesOf(state), await weights()]).toEqual([charges, first]);

  loseLastRound();
  await run('another home');
  expect(
    chargesOf(state)
      .slice(3)
      .map(({ round }) => round),
  ).toContain(3);
  expect(await weights()).not.toEqual(first);
});

test('keys in a run folder are taken out, and the round that was under way is not charged again', async () => {
  const { out, state, run, loseLastRound, everything } = simulation();
  // Parties that are not simulated store their keys, as 0.1.0 had every party do.
  const site = federation();
  const parties = ISLANDS.slice(0, 2);
  const server = await site.serve({ ...PRIVATE, parties });
  await Promise.all([server, ...parties.map((name) => site.party(name))].map(({ finished }) => finished));
  cpSync(site.out, out, { recursive: true });
  for (const name of parties) cpSync(site.stateOf(name), join(out, 'parties', name), { recursive: true });
  const charges = asReleased(chargesOf(state));
  writeCharges(state, charges);
  const record = join(state, 'runs', charges[0].run, 'participation.json');
  const secrets = [...charges.flatMap(({ key, task }) => [key, task]), JSON.parse(readFileSync(record)).fingerprint];
  loseLastRound();

  expect((await run()).stderr).toMatch(/held noise keys, which are removed/);
  for (const secret of secrets) expect(everything()).not.toContain(secret);
  expect([historyOf(out).length, new Accountant(chargesOf(state)).epsilon(1e-5)]).toEqual([
    3,
    new Accountant(charges).epsilon(1e-5),
  ]);
});
