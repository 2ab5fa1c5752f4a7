import { join } from 'node:path';
import { expect, onTestFinished, test } from 'vitest';
import { startWorker } from 'entente/client';
import { defineLayer, defineTrainer, openPipeline, pipelineSettings, z } from 'entente/trainers';
import { expectClose } from './support/close.js';
import { start } from './support/command.js';
import { federation, historyOf, ISLANDS, PENGUIN_JOB, penguins, recorder } from './support/federation.js';
import { freeAddress } from './support/proxy.js';

const dense = (width) => ({ layer: 'Linear', out_features: width });
const NET = [dense(8), { layer: 'ReLU' }, dense(8), { layer: 'Dropout', p: 0.2 }, dense(3)];
const jobOf = (trainer, more) => ({
  rounds: 2,
  nn_define: NET,
  optimizer: { optimizer: 'SGD', lr: 0.05, momentum: 0.9 },
  trainer: { name: 'pipeline', cuts: [2], microbatches: 2, batch_size: 32, ...trainer },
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
  const server = await site.serve({ ...job, ...ALONE }, { plugins: options?.plugins });
  const party = site.party('biscoe', options);
  const finished = Promise.all([server.finished, party.finished]).then(([{ checkpoint }]) => checkpoint.weights);
  finished.catch(() => undefined);
  return { site, server, party, finished };
}

function expectSameModel(actual, expected, tolerance = 1e-5) {
  expect([...actual.keys()]).toEqual([...expected.keys()]);
  for (const [name, { data }] of expected) expectClose(actual.get(name).data, data, tolerance, name);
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
  expect(historyOf(site.out).map(({ parties }) => parties)).toEqual([ISLANDS, ISLANDS]);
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
  let worker = await workerProcess(address, '--insecure');
  const workers = local(address);
  // Five steps make a round, and eight micro-batches never all fit in the pipeline at once.
  const job = jobOf({ microbatches: 8 }, { optimizer: PENGUIN_JOB.optimizer });
  const breaking = async (signal, said, options) => {
    let batches = 0;
    const add = ({ lane, name, details }) => {
      if (lane.startsWith('stage 2') && name === 'backward' && details.microbatch === 2 && ++batches === 7)
        worker.child.kill(signal);
    };
    const run = await runAlone(job, { workers, sharedProfile: { add }, ...options });
    await Promise.race([run.party.log.says(said), run.finished]);
    expect(run.party.log.text()).toMatch(said);
    return run;
  };
  const unbroken = await (await runAlone(job, { workers })).finished;

  const killed = await breaking('SIGKILL', new RegExp(`stage 2 at ${address} is away: .* Round 2 starts again`));
  expect((await worker.ended).signal).toBe('SIGKILL');
  worker = await workerProcess(address, '--insecure');
  expect(await killed.finished).toEqual(unbroken);

  const hung = await breaking('SIGSTOP', /is away: it was silent .* Round 2 starts again/, { workerTimeout: 9 });
  worker.child.kill('SIGCONT');
  expect(await hung.finished).toEqual(unbroken);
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
  expect(historyOf(site.out)).toHaveLength(2);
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

test('measured cuts are saved, so a party that starts again has the bits of an unbroken run with those cuts', async () => {
  const workers = local((await workerHere()).address);
  const { site, server, party } = await runAlone(jobOf({ cuts: 'auto' }), { workers });
  server.log.on(/^Round 1\b/, party.stop);
  await party.failure;
  const cuts = JSON.parse(/chose cuts: (\[[24]\])/.exec(party.log.text())[1]);
  const again = site.party('biscoe', { workers: [...workers, ...workers] });
  const [{ checkpoint }] = await Promise.all([server.finished, again.finished]);
  expect(again.log.text()).toContain(`This run keeps its cuts, [${cuts}]`);
  expect(checkpoint.weights).toEqual(await (await runAlone(jobOf({ cuts }), { workers })).finished);
});

test("a plugin's trainer runs a plugin's layer on a worker that has it, and its update is compressed", async () => {
  const create = (setup) => openPipeline({ ...setup, settings: { ...setup.settings, clip_grad_value: 0.05 } });
  const gate = defineLayer({
    name: 'Gate',
    version: '1',
    settings: z.strictObject({}),
    forward: (x, { parameter }) => x.mul(parameter('logit', [x.shape.at(-1)], 0).sigmoid()),
  });
  const plugins = [gate, defineTrainer({ name: 'clipped', version: '1', settings: pipelineSettings, create })];
  const more = { rounds: 1, nn_define: [dense(8), { layer: 'Gate' }, dense(3)], compression: 'fp16' };
  const [bare, equipped] = [await workerHere(), await workerHere({ plugins: [gate] })];
  const job = jobOf({ name: 'clipped', cuts: [1] }, more);
  const { site, server, party } = await runAlone(job, { workers: local(bare.address), plugins });
  expect((await party.failure).message).toMatch(/stage 2 .* cannot go on.*Gate.*--plugin/);

  site.party('biscoe', { workers: local(equipped.address), plugins });
  const whole = await runAlone({ ...job, trainer: { batch_size: 32, clip_grad_value: 0.05 } }, { plugins });
  expectSameModel((await server.finished).checkpoint.weights, await whole.finished, 1e-4);
  expect(equipped.log.text()).toMatch(/Opened a stage/);
});

test('a party that finds a worker full is told so', async () => {
  const workers = local((await workerHere({ maxStages: 1 })).address);
  const { party } = await runAlone(jobOf({ cuts: [2, 4] }), { workers: [...workers, ...workers] });
  await party.log.says(/stage 3/);
  expect(party.log.text()).toMatch(/as many stages as its --max-stages allows, 1/);
});
