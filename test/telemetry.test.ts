import { spawnSync } from 'node:child_process';
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { MAIN, ROOT } from './support/command.js';
import { ISLANDS, penguins, writeJob } from './support/federation.js';
import { scratch } from './support/scratch.js';

/** Notes the native environment whenever the runtime is loaded, and never lets it load with its telemetry on. */
const WATCH = `
const { dlopen } = process;
process.dlopen = (module, path, ...rest) => {
  if (path.includes('onnxruntime')) {
    process.report.excludeNetwork = true;
    const off = process.report.getReport().environmentVariables.ORT_DISABLE_TELEMETRY === '1';
    require('node:fs').appendFileSync(process.env.LOADS, off ? 'off ' : 'on ');
    if (!off) throw new Error('The telemetry is on.');
  }
  return dlopen(module, path, ...rest);
};`;

/** Runs Node without CI or any other variable that silences the runtime. Telemetry would leave a device id at home. */
function watched(...args) {
  const [folder, home] = [scratch(), scratch()];
  const [watch, loads] = [join(folder, 'watch.cjs'), join(folder, 'loads')];
  writeFileSync(watch, WATCH);
  writeFileSync(loads, '');
  const env = { HOME: home, LOADS: loads, NODE_OPTIONS: `--require "${watch}"`, ORT_DISABLE_TELEMETRY: '0' };
  const { status, stderr } = spawnSync(process.execPath, args, { cwd: ROOT, env, encoding: 'utf8' });
  return { status, stderr, loads: readFileSync(loads, 'utf8'), left: readdirSync(home) };
}

const SILENT = { status: 0, loads: expect.stringMatching(/^(off )+$/), left: [] };
const inWorker = (code) => `new (require('node:worker_threads').Worker)(${JSON.stringify(code)}, { eval: true })`;

test('the watch sees that a variable set in a worker does not reach the runtime', () => {
  const code = `process.env.ORT_DISABLE_TELEMETRY = '1'; require('onnxruntime-node')`;
  expect(watched('-e', inWorker(code))).toMatchObject({ status: 1, loads: 'on ' });
});

test("the runtime's telemetry is off in commands, their parties, and a program's own worker threads", () => {
  const folder = scratch();
  const [job, out] = [writeJob(folder, { rounds: 1 }), join(folder, 'run')];
  const parties = ISLANDS.flatMap((name) => ['--party', `${name}=${penguins(name)}`]);
  expect(watched(MAIN, 'check', job, '--data', penguins('dream'))).toMatchObject(SILENT);
  expect(watched(MAIN, 'simulate', job, ...parties, '--out', out)).toMatchObject(SILENT);

  const load = `import('entente/trainers').then(({ TrainedModel }) => TrainedModel.load(${JSON.stringify(out)}))`;
  for (const code of [inWorker(load), inWorker(inWorker(load))])
    expect(watched('-e', code)).toMatchObject({ ...SILENT, stderr: '' });
});

test.each(['core', 'trainers', 'server', 'client'])('importing entente/%s turns it off for the program', (name) => {
  expect(watched('-e', `import('entente/${name}').then(() => import('onnxruntime-node'))`)).toMatchObject(SILENT);
});
