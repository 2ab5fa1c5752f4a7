import { spawn } from 'node:child_process';
import { readdirSync, statSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { expect, onTestFinished, test, vi } from 'vitest';
import { start, succeed } from '../support/command.js';
import { federation, ISLAND_FLAGS, penguins, writeJob } from '../support/federation.js';
import { scratch } from '../support/scratch.js';
import { curvesOf, program, readEvents } from './support.js';

const validate = penguins('test');
const upTo = (count) => Array.from({ length: count }, (_, index) => index + 1);

/** Cuts the event file off in the middle of a record, as a crash can. */
function tear(folder) {
  const name = readdirSync(join(folder, 'tensorboard')).sort().at(-1);
  const path = join(folder, 'tensorboard', name);
  truncateSync(path, Math.max(0, statSync(path).size - 50));
}

test("TensorBoard's reader finds the history's numbers, and the weights' histograms", async () => {
  const site = federation();
  const { weights } = await site.run({ rounds: 5 }, { validate });
  const { scalars, histograms } = await readEvents(site.out);
  expect(scalars).toEqual(curvesOf(site.out, Math.fround));
  expect(Object.keys(histograms)).toEqual([...weights.keys()].map((name) => `weights/${name}`));
  for (const [name, { data }] of weights) {
    const rounds = histograms[`weights/${name}`];
    expect(rounds.map(({ step }) => step)).toEqual(upTo(5));
    const { bucket, bucket_limit: limits, ...totals } = rounds.at(-1);
    expect(totals).toMatchObject({ min: Math.min(...data), max: Math.max(...data), num: data.length });
    expect(totals.sum).toBeCloseTo(data.reduce((sum, value) => sum + value, 0));
    expect(totals.sum_squares).toBeCloseTo(data.reduce((sum, value) => sum + value ** 2, 0));
    const within = (limit, index) => data.filter((value) => value <= limit && !(value <= limits[index - 1])).length;
    expect(bucket).toEqual(limits.map(within));
  }
});

test('kills and torn records leave each round and each step there once', async () => {
  const folder = scratch();
  const out = join(folder, 'run');
  const job = writeJob(folder, { rounds: 80 });
  const args = ['simulate', job, ...ISLAND_FLAGS, '--validate', validate, '--out', out];
  args.push('--party-tracker', 'tensorboard');
  const dream = () => join(out, 'parties/dream/runs', readdirSync(join(out, 'parties/dream/runs'))[0]);
  for (const round of [15, 40]) {
    const { child, says, ended } = start(args);
    await says(new RegExp(`Round ${round}/`));
    child.kill('SIGKILL');
    await ended;
    [out, dream()].forEach(tear);
  }
  await succeed(...args);

  expect((await readEvents(out)).scalars).toEqual(curvesOf(out, Math.fround));
  const { scalars } = await readEvents(dream());
  expect(scalars['step/loss'].map(([step]) => step)).toEqual(upTo(80 * 7));
  expect(scalars.train_loss.map(([round]) => round)).toEqual(upTo(80));
});

test.each(['true', 'false'])('a running TensorBoard follows a tear and a repeated round (fast: %s)', async (fast) => {
  const site = federation();
  const run = (rounds, file) =>
    site.run({ rounds, secure_aggregation: false }, {}, () => ({ validate: file, acceptDataChange: true }));
  await run(3, validate);
  const flags = ['--host', '127.0.0.1', '--port', '0', '--reload_interval', '1', `--load_fast=${fast}`];
  const server = spawn(program('tensorboard'), ['--logdir', join(site.out, 'tensorboard'), ...flags], {
    stdio: ['ignore', 'ignore', 'pipe'],
    env: { ...process.env, TMPDIR: scratch() },
  });
  onTestFinished(() => void server.kill());
  const expected = () => curvesOf(site.out, Math.fround)['validation/loss'];
  const whole = expected();
  tear(site.out);
  let [url, said] = [undefined, ''];
  for await (const line of createInterface(server.stderr)) {
    said += `${line}\n`;
    if ((url = /^TensorBoard \S+ at (http\S+)\/ /.exec(line)?.[1])) break;
  }
  expect(url, said).toBeDefined();
  server.stderr.resume();
  const shows = (curve) =>
    vi.waitFor(
      async () => {
        const response = await fetch(`${url}/data/plugin/scalars/scalars?run=.&tag=validation/loss`);
        expect((await response.json()).map(([, step, value]) => [step, value])).toEqual(curve);
      },
      { timeout: 40_000, interval: 200 },
    );
  await shows(whole.slice(0, 2));

  await run(5, validate);
  await shows(expected());

  truncateSync(join(site.out, 'checkpoints/round-000005.entente'), 100);
  await run(5, penguins('dream'));
  await shows(expected());
});
