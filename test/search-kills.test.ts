import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Random } from 'entente/core';
import { start } from './support/command.js';
import { federation, penguins, weightsOf, writeJob } from './support/federation.js';
import { freeAddress } from './support/proxy.js';
import { outcomeOf } from './support/search.js';

// KILLS=50 npx vitest run test/search-kills.test.ts
const KILLS = Number(process.env.KILLS ?? 2);
const SEED = Number(process.env.SEED ?? 1);

/** Optimizer state, shuffling, dropout, rungs and a failure: everything that a restart could get wrong. */
const jobIn = (mode) => ({
  // Enough to outlast the kills.
  rounds: 3 * KILLS,
  nn_define: [
    { layer: 'Linear', out_features: 8 },
    { layer: 'ReLU' },
    { layer: 'Dropout', p: 0.2 },
    { layer: 'Linear', out_features: 3 },
  ],
  validation: { share: 0.2, every: 2 },
  secure_aggregation: mode === 'federated',
  search: {
    mode,
    method: 'hyperband',
    eta: 2,
    min_rounds: Math.floor((3 * KILLS) / 4) || 1,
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

test.for(['hopping', 'federated'])(
  `${KILLS} kills of the server and a party change no bit of a %s search`,
  { timeout: 120_000 + KILLS * 20_000 },
  async (mode) => {
    const [site, unbroken] = [federation(), federation()];
    const [job, address] = [writeJob(site.folder, jobIn(mode)), await freeAddress()];
    const place = ['--data', penguins('dream'), '--state', site.stateOf('dream')];
    const commands = {
      server: ['server', job, '--out', site.out, '--listen', address, '--insecure'],
      dream: ['client', '--server', address, '--name', 'dream', '--insecure', ...place],
    };
    const running = { server: start(commands.server), dream: start(commands.dream) };
    await running.server.says(/Listening on/);
    // No model gets far without these two, so the search cannot run away from this process.
    const others = ['biscoe', 'torgersen'].map((name) => site.party(name, { server: address }));

    const random = new Random(mode, SEED);
    for (let kill = 0; kill < KILLS; kill++) {
      for (let n = 1 + random.below(3); n > 0; n--) await nextRound(running.server);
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
    await Promise.all(others.map(({ finished }) => finished));

    const { weights } = await unbroken.run(jobIn(mode));
    expect(await outcomeOf(site.out)).toEqual(await outcomeOf(unbroken.out));
    expect(await weightsOf(site.stateOf('dream'))).toEqual(weights);
  },
);
