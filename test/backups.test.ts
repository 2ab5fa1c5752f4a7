import { cpSync, readdirSync, readFileSync, rmSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { readPrivacyStatement } from '#workflows';
import { start, succeed } from './support/command.js';
import { federation, historyOf, ISLANDS, penguins, weightsOf, writeJob } from './support/federation.js';
import { freeAddress } from './support/proxy.js';

const ROUNDS = 9;
const PRIVATE = { privacy: { epsilon: 4, delta: 1e-4, public_scaling: true } };
const PERSONAL = {
  nn_define: [
    { layer: 'Linear', out_features: 8 },
    { layer: 'ReLU' },
    { layer: 'Linear', out_features: 3, personal: true },
  ],
};
const validating = () => ({ validate: penguins('test') });

/** Copies a folder as it is now, and returns what puts that copy back. */
function backUp(folder) {
  const copy = `${folder}.backup`;
  cpSync(folder, copy, { recursive: true });
  return () => {
    rmSync(folder, { recursive: true });
    cpSync(copy, folder, { recursive: true });
  };
}

/** Runs a job to its end, with a backup of `folder` from the end of round 3. */
async function runWithBackup(site, job, { folder = site.out, options = () => ({}), after = /Round 3\// } = {}) {
  const server = await site.serve(job);
  let restore;
  server.log.on(after, () => (restore ??= backUp(folder)));
  const parties = ISLANDS.map((name) => site.party(name, options(name)));
  const [{ checkpoint }] = await Promise.all([server, ...parties].map(({ finished }) => finished));
  return { restore, weights: checkpoint.weights };
}

const runFolderOf = (site, name) => join(site.stateOf(name), 'runs', readdirSync(join(site.stateOf(name), 'runs'))[0]);
const dropEarlierStates = (site, name) => rmSync(join(runFolderOf(site, name), 'earlier-states'), { recursive: true });
const spentBy = async (site, name) => (await readPrivacyStatement(site.stateOf(name))).runs[0];

test('a backup from round 5 of 200 finishes with the same commands, the same bits and no new charge', async () => {
  const site = federation();
  const federationFolder = join(site.folder, 'federation');
  const job = writeJob(site.folder, { ...PRIVATE, rounds: 200, trainer: { batch_size: 64 } });
  const serve = ['server', job, '--out', site.out, '--listen', await freeAddress(), '--federation', federationFolder];
  const run = async (meanwhile = () => undefined) => {
    const server = start(serve);
    await server.says(/Listening on/);
    const parties = ISLANDS.map((name) => {
      const invite = join(federationFolder, 'invites', `${name}.invite`);
      return start(['client', '--invite', invite, '--data', penguins(name), '--state', site.stateOf(name)]);
    });
    await meanwhile(server);
    const all = [server, ...parties].map(({ ended }) => ended);
    await Promise.all(all.map(async (ended) => expect(await ended).toMatchObject({ code: 0 })));
    return { weights: await weightsOf(site.out), history: historyOf(site.out), spent: await spentBy(site, 'dream') };
  };
  let restore;
  const unbroken = await run(async (server) => {
    await server.says(/Round 5\/200/);
    server.child.kill('SIGSTOP');
    restore = backUp(site.out);
    server.child.kill('SIGCONT');
  });
  restore();
  expect(historyOf(site.out).length).toBeLessThan(100);
  expect(await run()).toEqual(unbroken);
  expect(unbroken.history).toHaveLength(200);
  for (const folder of [site.out, site.stateOf('dream')])
    await succeed('audit', 'verify', folder, '--ca-cert', join(federationFolder, 'ca.crt'));
}, 240_000);

describe('a run folder from an old backup', () => {
  test.each([
    ['personal layers', PERSONAL],
    ['SCAFFOLD', { trainer: { name: 'scaffold', batch_size: 16 }, optimizer: { optimizer: 'SGD', lr: 0.05 } }],
    ['compression', { secure_aggregation: false, compression: 'int8' }],
    ['sampled parties', { min_parties: 2, fraction: 0.6, optimizer: { optimizer: 'SGD', lr: 0.05, momentum: 0.9 } }],
  ])("gives the same bits, history and parties' models, with %s", async (_, changes) => {
    const [site, job] = [federation(), { rounds: ROUNDS, ...changes }];
    const { restore, weights } = await runWithBackup(site, job, { options: validating });
    const outcome = async () => [historyOf(site.out), await weightsOf(runFolderOf(site, 'dream'))];
    const before = await outcome();
    restore();
    expect((await site.run(job, {}, validating)).weights).toEqual(weights);
    expect(await outcome()).toEqual(before);
  });

  test.each(['federated', 'hopping'])('gives the same winner in a %s search', async (mode) => {
    const search = { mode, space: { 'optimizer.lr': [0.02, 0.005] } };
    const [site, job] = [federation(), { rounds: 8, search, secure_aggregation: mode === 'federated' }];
    const { restore, weights } = await runWithBackup(site, job);
    restore();
    expect((await site.run(job)).weights).toEqual(weights);
  });

  test('goes on from the nearest state where a party has no other, and every party takes its sums anew', async () => {
    const [site, job] = [federation(), { rounds: ROUNDS, ...PERSONAL }];
    const { restore } = await runWithBackup(site, job, { options: validating });
    dropEarlierStates(site, 'dream');
    restore();
    const { parties, server } = await site.run(job, {}, validating);
    expect(historyOf(site.out).map(({ retaken, validation }) => [retaken, validation.rows])).toEqual(
      Array.from({ length: ROUNDS }, (_, i) => [i < 3 ? undefined : true, 3 * 68]),
    );
    expect(server.log.text()).toMatch(/Round 4 cannot be repeated as it was summed before, because .* dream/);
    expect(parties[1].log.text()).toMatch(/no state for round 3, so it goes on from that of round \d+/);
    for (const name of ISLANDS) {
      const audited = readFileSync(join(site.stateOf(name), 'audit.jsonl'), 'utf8');
      expect(audited.match(/sum for round \d+ anew, from secretly shifted/g)).toHaveLength(1);
    }
  });

  test.each([
    ['with more noise, if some is left', 6, ROUNDS],
    ['by leaving out the rounds that it cannot pay for', ROUNDS, 3],
  ])("that cannot be repeated ends within the job's epsilon, %s", async (_, reached, trained) => {
    const [site, job] = [federation(), { rounds: ROUNDS, ...PRIVATE }];
    const server = await site.serve(job);
    let restore;
    server.log.on(/Round 3\//, () => (restore = backUp(site.out)));
    server.log.on(new RegExp(`Round ${reached}/`), server.stop);
    await Promise.all([server, ...ISLANDS.map((name) => site.party(name))].map(({ failure }) => failure));
    for (const name of ISLANDS) dropEarlierStates(site, name);
    const before = await spentBy(site, 'dream');
    restore();
    await site.run(job);
    expect(historyOf(site.out).map(({ parties, left_out }) => [parties.length, left_out])).toEqual(
      Array.from({ length: ROUNDS }, (_, i) => (i < trained ? [3, undefined] : [0, expect.stringMatching(/epsilon/)])),
    );
    const after = await spentBy(site, 'dream');
    expect(after.charges).toBe(before.charges + trained - 3);
    expect(after.epsilon).toBeLessThanOrEqual(4);
  });

  test('goes on without a party that has left the roster since', async () => {
    const [site, others] = [federation(), ['biscoe', 'torgersen']];
    const { restore } = await runWithBackup(site, { rounds: ROUNDS });
    restore();
    const server = await site.serve({ rounds: ROUNDS, parties: others });
    for (const name of others) site.party(name);
    expect((await server.finished).last).toMatchObject({ round: ROUNDS, parties: others, retaken: true });
  });

  test('that ends sooner leaves a party with its own last model, and keeps the later one aside', async () => {
    const site = federation();
    const { restore } = await runWithBackup(site, { rounds: ROUNDS });
    restore();
    const { weights } = await site.run({ rounds: 6 });
    expect(await weightsOf(runFolderOf(site, 'dream'))).toEqual(weights);
    expect(readdirSync(join(runFolderOf(site, 'dream'), 'superseded'))).toContain('round-000009.entente');
  });
});

describe("a party's state folder from an old backup", () => {
  async function setBack(job) {
    const site = federation();
    const server = await site.serve(job);
    let restore;
    server.log.on(/Round 3\//, () => (restore = backUp(site.stateOf('dream'))));
    server.log.on(/Round 7\//, server.stop);
    await Promise.all([server, ...ISLANDS.map((name) => site.party(name))].map(({ failure }) => failure));
    restore();
    return site;
  }

  test('names the way on, which is its newest state', async () => {
    const site = await setBack({ rounds: ROUNDS });
    const server = await site.serve({ rounds: ROUNDS });
    for (const name of ['biscoe', 'torgersen']) site.party(name);
    expect((await site.party('dream').failure).message).toMatch(
      /after round 7 is missing.*backup.*--accept-state-loss/,
    );
    const { log } = site.party('dream', { acceptStateLoss: true });
    expect((await server.finished).last.round).toBe(ROUNDS);
    expect(log.text()).toMatch(/goes on from that of round 3/);
  });

  test("repeats its noise if the server's folder is as old, since nobody then knows what was spent", async () => {
    const [site, job] = [federation(), { privacy: { noise_multiplier: 2, public_scaling: true } }];
    await site.run({ ...job, rounds: 2 });
    const restores = [site.out, ...ISLANDS.map(site.stateOf)].map(backUp);
    const { weights } = await site.run(job);
    for (const restore of restores) restore();
    expect((await site.run(job)).weights).toEqual(weights);
    const ledger = readFileSync(join(site.stateOf('dream'), 'privacy-ledger.jsonl'), 'utf8');
    expect(new Set(ledger.match(/"key":"\w+"/g)).size).toBe(4);
  });

  test('gets the charges that its ledger has lost', async () => {
    const job = { rounds: ROUNDS, ...PRIVATE, optimizer: { optimizer: 'SGD', lr: 0.05 } };
    const [site, unbroken] = [await setBack(job), federation()];
    await site.run(job, {}, () => ({ acceptStateLoss: true }));
    await unbroken.run(job);
    const { steps, epsilon } = await spentBy(unbroken, 'dream');
    expect(await spentBy(site, 'dream')).toMatchObject({ steps, epsilon: expect.closeTo(epsilon, 9) });
    expect(historyOf(site.out).at(-1).parties).toEqual(ISLANDS);
  });
});
