import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startWorker } from 'entente/client';
import { expectClose } from './support/close.js';
import { start } from './support/command.js';
import { federation, historyOf, ISLANDS, PENGUIN_JOB, penguins, recorder } from './support/federation.js';
import { freeAddress } from './support/proxy.js';
import { scratch } from './support/scratch.js';

const dense = (width) => ({ layer: 'Linear', out_features: width });
const NET = [dense(8), { layer: 'ReLU' }, dense(8), { layer: 'Dropout', p: 0.2 }, dense(3)];
const jobOf = (trainer, more) => ({
  rounds: 3,
  nn_define: NET,
  optimizer: { optimizer: 'SGD', lr: 0.05, momentum: 0.9 },
  trainer: { name: 'pipeline', cuts: [2], batch_size: 32, ...trainer },
  ...more,
});
const ALONE = {
  parties: ['biscoe'],
  dataset: { label: 'Species', classes: ['Adelie', 'Chinstrap', 'Gentoo'] },
  secure_aggregation: false,
};
const local = (address) => [{ address, insecure: true }];

async function workerProcess(address, ...flags) {
  const worker = start(['worker', '--listen', address, ...flags]);
  return { ...worker, address: (await worker.says(/listens on ([\d.:]*\d)/))[1] };
}

async function workerHere(options) {
  const log = recorder();
  const worker = await startWorker({ listen: '127.0.0.1:0', security: { insecure: true }, log, ...options });
  onTestFinished(() => worker.close());
  return { ...worker, log };
}

/** One party's run. `finished` gives the weights. */
async function runAlone(job, options, site = federation()) {
  const server = await site.serve({ ...job, ...ALONE });
  const party = site.party('biscoe', options);
  const finished = Promise.all([server.finished, party.finished]).then(([{ checkpoint }]) => checkpoint.weights);
  finished.catch(() => undefined);
  return { site, server, party, finished };
}

function expectSameModel(actual, expected) {
  expect([...actual.keys()]).toEqual([...expected.keys()]);
  for (const [name, { data }] of expected) expectClose(actual.get(name).data, data, 1e-5, name);
}

test('two parties share two workers over mutual TLS, in a secure sum with a party that has none', async () => {
  const site = federation();
  const folders = ['second', 'third'].map((name) => join(site.folder, name));
  const guests = ['--party', 'biscoe', '--party', 'dream'];
  const workers = await Promise.all(
    folders.map((folder) => workerProcess('127.0.0.1:0', '--state', folder, ...guests)),
  );
  const invitesOf = (name) => folders.map((folder) => join(folder, 'invites', `${name}.invite`));
  const strategy = { name: 'fedavgm', lr: 1, momentum: 0.5 };
  const server = await site.serve(jobOf({ cuts: [2, 4] }, { strategy, secure_aggregation: true }));

  const biscoe = start([
    ...['client', '--insecure', '--server', server.address, '--name', 'biscoe'],
    ...['--data', penguins('biscoe'), '--state', site.stateOf('biscoe')],
    ...workers.flatMap(({ address }, i) => ['--worker', address, '--worker-invite', invitesOf('biscoe')[i]]),
  ]);
  const dream = site.party('dream', { workers: invitesOf('dream').map((invite) => ({ invite })) });
  const torgersen = site.party('torgersen');
  const [{ checkpoint }, ended] = await Promise.all([server.finished, biscoe.ended, dream.finished]);
  expect(ended.code, ended.stderr).toBe(0);
  expect(torgersen.log.text()).toMatch(/names no --worker, so it runs the whole net/);
  expect(historyOf(site.out).map(({ parties }) => parties)).toEqual([ISLANDS, ISLANDS, ISLANDS]);
  for (const { says, output, address } of workers) {
    await says(/Freed the stage for \w+; 0 in use/);
    expect(output.stderr).toMatch(/Opened a stage for \w+; 2 in use/);
    expect(output.stderr.match(/Opened a stage/g)).toHaveLength(2);
    expect(server.log.text()).not.toContain(address);
  }

  const plain = { ...jobOf({}, { strategy }), trainer: { batch_size: 32 } };
  expectSameModel(checkpoint.weights, (await federation().run(plain)).weights);
});

test('a worker that is killed in mid-batch, and one that hangs, change no bit', async () => {
  const address = await freeAddress();
  const state = join(scratch(), 'worker');
  const begin = () => workerProcess(address, '--state', state, '--party', 'biscoe');
  let worker = await begin();
  const invite = join(state, 'invites', 'biscoe.invite');

  // Five steps make a round, and eight micro-batches never all fit in the pipeline at once.
  const job = jobOf({ microbatches: 8 }, { optimizer: PENGUIN_JOB.optimizer });
  const faults = new Map([
    [7, 'SIGKILL'],
    [15, 'SIGSTOP'],
  ]);
  let batches = 0;
  const add = ({ lane, name, details }) => {
    if (!lane.startsWith('stage 2') || name !== 'backward' || details.microbatch !== 2) return;
    if (faults.has(++batches)) worker.child.kill(faults.get(batches));
  };
  const { party, finished } = await runAlone(job, { workers: [{ invite }], workerTimeout: 9, sharedProfile: { add } });
  await party.log.says(new RegExp(`stage 2 at ${address} is away: .* Round 2 starts again`));
  expect((await worker.ended).signal).toBe('SIGKILL');
  worker = await begin();
  await party.log.says(/is away: it was silent .* Round 3 starts again/);
  worker.child.kill('SIGCONT');

  const unbroken = await runAlone(job, { workers: local((await workerHere()).address) });
  expect(await finished).toEqual(await unbroken.finished);
  await worker.says(/Freed the stage for biscoe; 0 in use/);
  worker.child.kill('SIGTERM');
  expect((await worker.ended).code).toBe(0);
});

test('a party names the stage and address of a worker that stays away, and goes on once it is there', async () => {
  const [second, third] = [(await workerHere()).address, await freeAddress()];
  const workers = [...local(second), ...local(third)];
  const { site, server, party } = await runAlone(jobOf({ cuts: [2, 4] }), { workers, workerTimeout: 1.5 });
  const { message, exitCode } = await party.failure;
  expect(message).toContain(`The worker for stage 3 at ${third} is away: nothing listens there. Gave up after 1.5 s`);
  expect(exitCode).toBe(1);

  await workerHere({ listen: third });
  site.party('biscoe', { workers });
  await server.finished;
  expect(historyOf(site.out)).toHaveLength(3);
  expect(server.log.text()).not.toContain(third);
});

test('activations and weights of several chunks arrive whole', async () => {
  const nn_define = [dense(5000), { layer: 'Tanh' }, dense(64), { layer: 'Tanh' }, dense(3)];
  const [job, loop] = [{ rounds: 2, nn_define, optimizer: { optimizer: 'SGD', lr: 0.01 } }, { batch_size: -1 }];
  const workers = local((await workerHere()).address);
  const staged = await runAlone(
    { ...job, trainer: { ...loop, name: 'pipeline', cuts: [2], microbatches: 2 } },
    { workers },
  );
  const whole = await runAlone({ ...job, trainer: loop });
  expectSameModel(await staged.finished, await whole.finished);
});

test('measured cuts are saved, so a party that starts again does not measure again', async () => {
  const workers = local((await workerHere()).address);
  const { site, server, party } = await runAlone(jobOf({ cuts: 'auto' }), { workers });
  party.log.on(/chose cuts/, () => server.log.on(/^Round 1\b/, party.stop));
  await party.failure;
  const [, cut] = /chose cuts: \[([24])\]/.exec(party.log.text());
  const again = site.party('biscoe', { workers });
  await Promise.all([server.finished, again.finished]);
  expect(again.log.text()).not.toMatch(/chose cuts/);
  const runs = join(site.stateOf('biscoe'), 'runs');
  const saved = JSON.parse(readFileSync(join(runs, readdirSync(runs)[0], 'cuts.json'), 'utf8'));
  expect(Object.values(saved.cuts)).toEqual([[Number(cut)]]);
});

test('a worker serves only the key that used its invite, and a party only the worker that wrote it', async () => {
  const [state, listen] = [join(scratch(), 'worker'), await freeAddress()];
  const open = (more) => workerHere({ listen, security: { state, parties: ['biscoe'], ...more } });
  const copyOf = (path, copy = join(scratch(), 'copy.invite')) => (writeFileSync(copy, readFileSync(path)), copy);
  const job = jobOf({}, { rounds: 1 });
  const refusal = async (target, options) => {
    const { party, server } = await runAlone(job, { workers: [target], ...options });
    const { message } = await party.failure;
    await server.stop();
    return message;
  };
  const first = await open();
  const path = first.invites.get('biscoe');
  const invite = copyOf(path);
  const { site, finished } = await runAlone(job, { workers: [{ invite }] });
  await finished;
  expect(readFileSync(path)).toEqual(readFileSync(invite));

  const other = await workerHere({ security: { state: join(scratch(), 'other'), parties: ['biscoe'] } });
  const plain = await workerHere();
  expect(await refusal({ invite })).toMatch(/stage 2 .* refused this party. Its invite has been used by another key/);
  expect(await refusal(local(listen)[0])).toMatch(/It requires TLS/);
  expect(await refusal({ invite, address: other.address })).toMatch(/is not the one that wrote the invite/);
  expect(await refusal({ invite, address: plain.address })).toMatch(/does not speak TLS/);
  expect(first.log.text().match(/Opened a stage/g)).toHaveLength(1);

  await first.close();
  const second = await open({ reinvite: ['biscoe'] });
  expect(await refusal({ invite }, { state: site.stateOf('biscoe') })).toMatch(/replaced or withdrawn/);
  await (
    await runAlone(job, { workers: [{ invite: copyOf(second.invites.get('biscoe')) }] })
  ).finished;
});

test('a party that finds a worker full is told so', async () => {
  const workers = local((await workerHere({ maxStages: 1 })).address);
  const { party } = await runAlone(jobOf({ cuts: [2, 4] }), { workers: [...workers, ...workers] });
  await party.log.says(/stage 3/);
  expect(party.log.text()).toMatch(/as many stages as its --max-stages allows, 1/);
});

test.each([
  [{ parties: [] }, /Name each party/],
  [{ parties: ['north', 'North'] }, /names a party twice/],
  [{ parties: ['../north'] }, /--party/],
  [{ parties: ['north'], reinvite: ['south'] }, /"south" is not given as --party/],
])('a worker with %j does not start', async (security, message) => {
  await expect(workerHere({ security: { state: join(scratch(), 'worker'), ...security } })).rejects.toThrow(message);
});
