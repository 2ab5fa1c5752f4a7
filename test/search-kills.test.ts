import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Random } from 'entente/core';
import { start } from './support/command.js';
import { penguins, weightsOf, writeJob, writePolicy } from './support/federation.js';
import { freeAddress } from './support/proxy.js';
import { outcomeOf, pair, PAIR } from './support/search.js';

// KILLS=50 npx vitest run test/search-kills.test.ts
// Ordinary rounds have kill tests of their own, so a federated search is by default only stopped.
const KILLS = { hopping: Number(process.env.KILLS ?? 2), federated: Number(process.env.KILLS ?? 0) };
const SEED = Number(process.env.SEED ?? 1);

/** Optimizer state, shuffling, dropout, rungs and a failure: everything that a restart could get wrong. */
const jobIn = (mode) => ({
  parties: PAIR,
  // Enough to outlast the kills.
  rounds: Math.max(4, 3 * KILLS[mode] + 1),
  nn_define: [
    { layer: 'Linear', out_features: 8 },
    { layer: 'ReLU' },
    { layer: 'Dropout', p: 0.2 },
    { layer: 'Linear', out_features: 3 },
  ],
  validation: { share: 0.2, every: 3 },
  secure_aggregation: mode === 'federated',
  search: {
    mode,
    method: 'hyperband',
    eta: 2,
    min_rounds: Math.floor((3 * KILLS[mode]) / 4) || 1,
    configurations: [
      { 'optimizer.lr': 0.01 },
      { optimizer: { optimizer: 'SGD', lr: 1e30 } },
      { 'optimizer.lr': 0.001 },
      { 'optimizer.lr': 0.003, 'trainer.optimizer_state': 'reset' },
      { 'optimizer.lr': 0.0003 },
    ],
  },
});

/** Resolves when the server says that one more round counts. */
function nextRound({ says, output }) {
  return says(new RegExp(`^[^]{${output.stderr.length}}[^]*?: Round \\d+/`));
}

/** Stops the server and both parties, as Ctrl-C does, at each of these moments. */
async function stopAt(moments, site, job) {
  for (const moment of moments) {
    const server = await site.serve(job);
    const parties = PAIR.map((name) => site.party(name));
    await Promise.race([server, parties[1]].map(({ log }) => log.says(moment)));
    await Promise.all([server, ...parties].map(({ stop }) => stop()));
  }
}

/** Plays the search to its end with the server and one party as processes, and kills them on the way. */
async function killThroughout(site, settings) {
  const [job, address] = [writeJob(site.folder, settings), await freeAddress()];
  const policy = writePolicy(site.folder, { hopping: true });
  const place = ['--data', penguins('dream'), '--state', site.stateOf('dream'), '--policy', policy];
  const commands = {
    server: ['server', job, '--out', site.out, '--listen', address, '--insecure'],
    dream: ['client', '--server', address, '--name', 'dream', '--insecure', ...place],
  };
  const running = { server: start(commands.server), dream: start(commands.dream) };
  await running.server.says(/Listening on/);
  // No model gets far without this one, so the search cannot run away from this process.
  const other = site.party('biscoe', { server: address });

  const random = new Random(settings.search.mode, SEED);
  for (let kill = 0; kill < KILLS[settings.search.mode]; kill++) {
    for (let n = 1 + random.below(2); n > 0; n--) await nextRound(running.server);
    // The clock is the dice here.
    await setTimeout(random.uniform(0, 25));
    const victims = [['server'], ['dream'], ['server', 'dream']][kill % 3];
    for (const name of victims) running[name].child.kill('SIGKILL');
    for (const name of victims) {
      expect(await running[name].ended, `${name} ended before kill ${kill}`).toMatchObject({ signal: 'SIGKILL' });
      running[name] = start(commands[name]);
    }
  }
  for (const [name, { ended }] of Object.entries(running)) expect(await ended, name).toMatchObject({ code: 0 });
  await other.finished;
}

test.for(['hopping', 'federated'])(
  "stops and kills change no bit of a %s search, and none of Hyperband's verdicts",
  { timeout: 120_000 + KILLS.hopping * 20_000 },
  async (mode) => {
    const [site, unbroken, job] = [pair(), pair(), jobIn(mode)];
    await stopAt([/own loss/, /: Round \d+\//], site, job);
    await (KILLS[mode] > 0 ? killThroughout(site, job) : site.run(job));

    const { checkpoint, leaderboard } = await unbroken.run(job);
    expect(await outcomeOf(site.out)).toEqual(await outcomeOf(unbroken.out));
    expect(await weightsOf(site.stateOf('dream'))).toEqual(checkpoint.weights);

    const entries = leaderboard.configurations;
    expect(entries.map(({ rounds }) => rounds)).toEqual(entries.map(({ rounds }) => rounds).sort((a, b) => b - a));
    expect(new Set(entries.map(({ status }) => status))).toEqual(new Set(['completed', 'dropped', 'failed']));
    // Each was validated at its rung, though the job asks only for every third round.
    for (const { status, score, validation } of entries) if (status !== 'failed') expect(score).toBe(validation.loss);
  },
);
