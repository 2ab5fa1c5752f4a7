import { existsSync, readdirSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { setTimeout } from 'node:timers/promises';
import { expect, onTestFinished, test } from 'vitest';
import { Random } from 'entente/core';
import { readStatus } from 'entente/server';
import { start } from './support/command.js';
import { federation, historyOf, ISLANDS, manifestOf, penguins, weightsOf, writeJob } from './support/federation.js';
import { checkedManifest, modelFiles } from './support/manifest.js';
import { freeAddress } from './support/proxy.js';

// KILLS=100 npx vitest run test/manifest-kills.test.ts
const KILLS = Number(process.env.KILLS ?? 4);
const SEED = Number(process.env.SEED ?? 1);

const JOB = {
  rounds: 1e6,
  keep_last: 3,
  best_by: 'accuracy',
  ema: { decay: 0.9 },
  optimizer: { optimizer: 'Adam', lr: 0.001 },
  secure_aggregation: false,
};

/** Checks the folder every few milliseconds from its first manifest on. `sees` rejects once any state was bad. */
function poll(out) {
  const waiting = new Set();
  const everNamed = new Set();
  let [newest, fault] = [0, undefined];
  const look = () => {
    if (newest === 0 && !existsSync(join(out, 'train_result.json'))) return;
    try {
      const manifest = checkedManifest(out);
      expect(manifest.models.last_1?.round ?? 0).toBeGreaterThanOrEqual(newest);
      newest = manifest.models.last_1?.round ?? 0;
      for (const path of modelFiles(manifest)) everNamed.add(path);
      for (const wait of waiting) if (wait.holds(manifest) && waiting.delete(wait)) wait.resolve(manifest);
    } catch (error) {
      // Only the server's exit cuts short the time for which an earlier manifest's files stay.
      if (
        error.code === 'ENOENT' &&
        manifestOf(out).done_flag &&
        !modelFiles(manifestOf(out)).some((path) => error.path.endsWith(path))
      )
        return;
      fault ??= error;
    }
    if (fault) for (const { reject } of waiting) reject(fault);
  };
  const timer = setInterval(look, 5);
  onTestFinished(() => clearInterval(timer));
  const sees = (holds) => new Promise((resolve, reject) => waiting.add({ holds, resolve, reject }));
  return { sees, everNamed };
}

test(
  `a poller never sees a bad manifest in a run with ${KILLS} kills`,
  { timeout: 120_000 + KILLS * 10_000 },
  async () => {
    const site = federation();
    const address = await freeAddress();
    const flags = ['--out', site.out, '--listen', address, '--insecure', '--validate', penguins('test')];
    const serve = (changes) => start(['server', writeJob(site.folder, { ...JOB, ...changes }), ...flags]);
    const poller = poll(site.out);
    const random = new Random('manifest', SEED);
    let rounds = 0;

    for (let kill = 0; kill < KILLS; kill++) {
      const server = serve({ description: `Start ${kill}` });
      await poller.sees(({ description }) => description === `Start ${kill}`);
      const parties = [];
      // Every fourth kill strikes while the server takes the folder over.
      if (kill % 4 !== 1) {
        await server.says(/Listening on/);
        parties.push(...ISLANDS.map((name) => site.party(name, { server: address })));
        await poller.sees(
          ({ models }) => models.last_1?.round > rounds + 3 && Object.values(models).some(({ onnx }) => onnx),
        );
      }
      // The first server lives until it has pruned an export that a manifest once named.
      const isPruned = (path) => path.endsWith('.onnx') && !existsSync(join(site.out, path));
      if (kill === 0) await poller.sees(() => [...poller.everNamed].some(isPruned));
      await setTimeout(random.uniform(0, 30));
      server.child.kill('SIGKILL');
      expect(await server.ended).toMatchObject({ signal: 'SIGKILL' });
      await Promise.all(parties.map(({ stop }) => stop()));

      const status = await readStatus(site.out);
      rounds = status.last_model.round;
      expect([status.status, checkedManifest(site.out).done_flag]).toEqual(['interrupted', false]);
      expect(existsSync(join(site.out, status.last_model.checkpoint))).toBe(true);
    }

    const server = serve({ rounds: (rounds += 4) });
    await server.says(/last server of this run was interrupted[^]*Listening on/);
    for (const name of ISLANDS) site.party(name, { server: address });
    const manifest = await poller.sees(({ done_flag: done }) => done);
    expect(await server.ended).toMatchObject({ code: 0 });
    expect(manifest).toMatchObject({
      status: 'completed',
      models: { last_1: { round: rounds }, ema: { round: rounds } },
    });

    const unbroken = federation();
    await unbroken.run({ ...JOB, rounds }, { validate: penguins('test') });
    expect(manifest.models).toEqual(manifestOf(unbroken.out).models);
    expect(historyOf(site.out)).toEqual(historyOf(unbroken.out));
    expect(await weightsOf(site.out, { ema: true })).toEqual(await weightsOf(unbroken.out, { ema: true }));
    for (const { onnx } of Object.values(manifest.models)) {
      expect(readFileSync(join(site.out, onnx))).toEqual(readFileSync(join(unbroken.out, onnx)));
    }
    const left = (out) => readdirSync(join(out, 'checkpoints')).sort();
    expect(left(site.out)).toEqual(left(unbroken.out));
  },
);
