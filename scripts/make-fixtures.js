// Stores what this version writes, for every later one to open: test/compatibility/fixtures/VERSION.
import { generateKeyPairSync } from 'node:crypto';
import { cpSync, existsSync, mkdirSync, mkdtempSync, readdirSync, readFileSync, rmSync, writeFileSync } from 'node:fs';
import { tmpdir } from 'node:os';
import { dirname, join } from 'node:path';
import { mock } from 'node:test';
import { fileURLToPath } from 'node:url';
import { parseArgs } from 'node:util';
import { openModel, Random, VERSION } from 'entente/core';
import { TrainedModel } from 'entente/trainers';
import { authorityCertificate } from '#protocol';
import { historyOf, numbersOf, play, readJson } from '../test/compatibility/play.js';

const { values: flags } = parseArgs({ options: { unreleased: { type: 'boolean' } } });
const target = fileURLToPath(new URL(`../test/compatibility/fixtures/${VERSION}`, import.meta.url));
if (existsSync(target) && !flags.unreleased) {
  console.error(
    `${VERSION} has its fixtures. Raise the version; or, if it is not out: npm run fixtures -- --unreleased`,
  );
  process.exit(1);
}

// Tanh has no kink at which another processor's rounding could change a gradient.
const BASE = {
  parties: ['a', 'b', 'c'],
  rounds: 4,
  nn_define: [{ layer: 'Linear', out_features: 4 }, { layer: 'Tanh' }, { layer: 'Linear', out_features: 3 }],
  loss: { loss_fn: 'CrossEntropyLoss' },
  optimizer: { optimizer: 'Adam', lr: 0.05 },
  trainer: { batch_size: 8 },
  dataset: { label: 'kind', classes: ['x', 'y', 'z'], categories: { soil: ['dry', 'wet'] } },
};
const JOBS = {
  run: {
    ...BASE,
    nn_define: [{ layer: 'BatchNorm1d' }, { layer: 'Dropout', p: 0.1 }, ...BASE.nn_define],
    strategy: { name: 'fedavgm', lr: 1, momentum: 0.5 },
    ema: { decay: 0.5 },
    callbacks: [{ name: 'reduce_lr_on_plateau', patience: 2, threshold: 0.99, factor: 0.5 }],
  },
  private: { ...BASE, privacy: { noise_multiplier: 1, public_scaling: true } },
  search: { ...BASE, rounds: 6, secure_aggregation: false, search: { space: { 'optimizer.lr': [0.02, 0.05] } } },
  // Last, since a party keeps only its latest run's constants.
  frozen: { ...BASE, nn_define: BASE.nn_define.with(0, { ...BASE.nn_define[0], frozen: true }) },
};

const PLUGIN_JOB = { kind: 'totals', parties: BASE.parties, dataset: { features: ['width', 'depth'] }, steps: 4 };

function write(path, content) {
  mkdirSync(dirname(path), { recursive: true });
  writeFileSync(path, typeof content === 'string' ? content : `${JSON.stringify(content)}\n`);
}

/** Made-up rows with numbers, a category and an empty cell. */
function table(name, rows) {
  const random = new Random('fixtures', name);
  const lines = Array.from({ length: rows }, (_, row) => {
    const kind = row % 3;
    const [width, depth] = [random.normal(10 + 2 * kind).toFixed(2), random.normal(kind % 2).toFixed(2)];
    return [width, row === 5 ? '' : depth, ['dry', 'wet'][random.below(2)], 'xyz'[kind]].join();
  });
  return `width,depth,soil,kind\n${lines.join('\n')}\n`;
}

/** An authority that is valid whenever the test runs. Parties get their own certificates anew at each start. */
async function writeAuthority(folder) {
  const { privateKey: key } = generateKeyPairSync('ec', { namedCurve: 'prime256v1' });
  const start = Date.UTC(2000, 0, 2);
  const now = mock.method(Date, 'now', () => start);
  const lifetimeMs = Date.UTC(9999, 0) - start;
  const certificate = await authorityCertificate({ name: 'Entente test fixture, not secret', key, lifetimeMs });
  now.mock.restore();
  write(join(folder, 'ca.key'), key.export({ type: 'pkcs8', format: 'pem' }));
  write(join(folder, 'ca.crt'), certificate.toString());
}

async function predictionsOf(path) {
  const model = await TrainedModel.load(path);
  const rows = [];
  for await (const { result, detail } of model.predict('data/test.csv')) rows.push({ result, detail });
  await model.close();
  return rows;
}

// Every path is relative, so that the set names no place on this machine.
const scratch = mkdtempSync(join(tmpdir(), 'entente-fixtures-'));
const [set, finished] = [join(scratch, 'set'), '../finished'];
mkdirSync(set);
process.chdir(set);
try {
  for (const [name, rows] of Object.entries({ a: 24, b: 30, c: 18, test: 12 }))
    write(`data/${name}.csv`, table(name, rows));
  await writeAuthority('federation');
  write('jobs/plugin.json', PLUGIN_JOB);
  await play('.', 'plugin', { stopAt: ({ step }) => step === 2 });

  const cases = {};
  for (const [name, job] of Object.entries(JOBS)) {
    write(`jobs/${name}.json`, job);
    // Between rounds: a party that has given to a secure sum must give the same bits again, as no other processor would.
    const stopAt = ({ event, round }) => event === 'round' && round === 2;
    cases[name] = { digest: await play('.', name, { approve: async () => true, stopAt }) };
  }

  if (readdirSync('runs/search/resting').length === 0) throw new Error('No model is under way. Run this again.');

  cpSync('.', finished, { recursive: true });
  for (const [name, job] of Object.entries(JOBS)) {
    await play(finished, name, cases[name]);
    cases[name].folders = {};
    for (const folder of job.search ? [0, 1].map((number) => `runs/${name}/configs/${number}`) : [`runs/${name}`]) {
      const path = join(finished, folder);
      const [stored, last] = [historyOf(folder).length, historyOf(path).at(-1)];
      if (stored === 0 || stored === job.rounds)
        throw new Error(`${folder} stopped after ${stored} rounds. Run this again.`);
      // The noise is secret, so a private run's weights cannot be foretold.
      cases[name].folders[folder] = job.privacy
        ? { last: { round: last.round, privacy: last.privacy } }
        : {
            last: { round: last.round, train_loss: last.train_loss, lr_factor: last.lr_factor },
            tensors: await numbersOf(path),
            average: job.ema && (await numbersOf(path, { ema: true })),
          };
    }
  }
  cpSync((await openModel(join(finished, 'runs/run'))).path, 'model.entente');
  await play(finished, 'plugin');
  const results = readJson(finished, 'runs/plugin/results.json');
  write('expected.json', { cases, results, predictions: await predictionsOf('model.entente') });

  for (const entry of readdirSync('.', { recursive: true, withFileTypes: true }).filter((entry) => entry.isFile())) {
    const path = join(entry.parentPath, entry.name);
    // A report is large, and is never read back.
    if (entry.name === 'report.html') rmSync(path);
    else if (readFileSync(path).includes(scratch)) throw new Error(`${path} holds an absolute path.`);
  }
  rmSync(target, { recursive: true, force: true });
  cpSync('.', target, { recursive: true });
  console.log(`Wrote ${target}`);
} finally {
  process.chdir(tmpdir());
  rmSync(scratch, { recursive: true, force: true });
}
