import { readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, test } from 'vitest';
import { Random } from 'entente/core';
import { start } from './support/command.js';
import { federation, historyOf, ISLANDS, penguins, weightsOf, writeJob, writePolicy } from './support/federation.js';
import { freeAddress } from './support/proxy.js';

// KILLS=200 npx vitest run test/kills.test.ts
const KILLS = Number(process.env.KILLS ?? 6);
const SEED = Number(process.env.SEED ?? 1);

/** Optimizer state, shuffling, dropout and validation: everything that a restart could get wrong. */
const BASE = {
  rounds: 1e6,
  nn_define: [
    { layer: 'Linear', out_features: 32 },
    { layer: 'ReLU' },
    { layer: 'Dropout', p: 0.2 },
    { layer: 'Linear', out_features: 3 },
  ],
  optimizer: { optimizer: 'Adam', lr: 0.001 },
};
const JOBS = {
  'masked updates': BASE,
  'compressed updates': { ...BASE, secure_aggregation: false, compression: 'int8' },
};

const timeout = 120_000 + KILLS * 10_000;

test.for(Object.entries(JOBS))(
  `${KILLS} kills at random moments change no bit, with %s`,
  { timeout },
  async ([kind, job]) => {
    const site = federation();
    const federationFolder = join(site.folder, 'federation');
    const commands = {
      server: [
        'server',
        writeJob(site.folder, job),
        '--out',
        site.out,
        '--listen',
        await freeAddress(),
        '--federation',
        federationFolder,
      ],
    };
    for (const name of ISLANDS) {
      const invite = join(federationFolder, 'invites', `${name}.invite`);
      commands[name] = [
        'client',
        '--invite',
        invite,
        '--data',
        penguins(name),
        '--validate',
        penguins('test'),
        '--state',
        site.stateOf(name),
        '--policy',
        writePolicy(site.folder, { secure_aggregation: job.secure_aggregation }),
      ];
    }
    const running = { server: start(commands.server) };
    await running.server.says(/Listening on/);
    for (const name of ISLANDS) running[name] = start(commands[name]);

    const finished = () => readFileSync(join(site.out, 'history.jsonl'), 'utf8').split('\n').length - 1;
    const random = new Random(kind, SEED);
    const names = Object.keys(commands);
    let rounds;
    for (let kill = 0; kill < KILLS; kill++) {
      // The clock is the dice here. Most kills strike within a round; the rest strike while processes start or enrol.
      if (kill > 0 && random.uniform() < 0.7) {
        await running.server.says(
          new RegExp(`^Round (?:${[1, 2, 3].map((ahead) => finished() + ahead).join('|')})/`, 'm'),
        );
        await setTimeout(random.uniform(0, 25));
      } else {
        await Promise.race([
          setTimeout(random.uniform(0, 1200)),
          running.server.says(new RegExp(`^Round ${finished() + 2}/`, 'm')).catch(() => undefined),
        ]);
      }
      const last = kill === KILLS - 1;
      const victims =
        last || random.uniform() < 0.1 ? names : [names[random.uniform() < 0.4 ? 0 : 1 + random.below(3)]];
      for (const name of victims) running[name].child.kill('SIGKILL');
      for (const name of victims) {
        expect(await running[name].ended, `${name} ended before kill ${kill}`).toMatchObject({ signal: 'SIGKILL' });
      }
      // Only now is it known how many rounds the kills have needed.
      if (last) writeJob(site.folder, { ...job, rounds: (rounds = finished() + 5) });
      for (const name of victims) running[name] = start(commands[name]);
    }
    for (const name of names) expect(await running[name].ended, name).toMatchObject({ code: 0 });

    const unbroken = federation();
    await unbroken.run({ ...job, rounds }, {}, () => ({ validate: penguins('test') }));
    expect(historyOf(site.out)).toEqual(historyOf(unbroken.out));
    for (const model of [site.out, ...ISLANDS.map(site.stateOf)]) {
      expect(await weightsOf(model)).toEqual(await weightsOf(unbroken.out));
      expect(await weightsOf(model, { best: true })).toEqual(await weightsOf(unbroken.out, { best: true }));
    }
  },
);
