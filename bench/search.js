// Model hopping on Fashion-MNIST: two equal parties and eight configurations, against one thread and with Hyperband.
import { execFile } from 'node:child_process';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { promisify } from 'node:util';
import { parse } from 'yaml';
import { TEST, TRAIN } from './fashion-mnist.js';
import { ENTENTE, inScratch, median, printTable } from './support.js';

const JOB = parse(readFileSync(new URL('../examples/search/fashion-mnist.yaml', import.meta.url), 'utf8'));
const PENGUINS = fileURLToPath(new URL('../examples/penguins/test.csv', import.meta.url));
const REPEATS = Number(process.env.REPEATS ?? 1);
const ROUNDS = Number(process.env.ROUNDS ?? JOB.rounds);

/** A simulation's own process is its server, and its parties are killed before they can say this. */
const SAY_PEAK = 'data:text/javascript,process.on("exit", () => console.log(process.resourceUsage().maxRSS))';

function simulate(settings, flags) {
  return inScratch(async (folder) => {
    const [job, out] = [join(folder, 'job.json'), join(folder, 'run')];
    writeFileSync(job, JSON.stringify(settings));
    const words = ['--import', SAY_PEAK, ENTENTE, 'simulate', job, ...flags, '--out', out, '--log-level', 'warn'];
    const began = performance.now();
    const { stdout } = await promisify(execFile)(process.execPath, words);
    return {
      command: (performance.now() - began) / 1000,
      peakMegabytes: Number(stdout.trim().split('\n').at(-1)) / 1024,
      ...JSON.parse(readFileSync(join(out, 'leaderboard.json'), 'utf8')),
    };
  });
}

async function search(method, parties) {
  const job = { ...JOB, rounds: ROUNDS, search: { ...JOB.search, method } };
  const flags = ['--data', TRAIN, '--parties', String(parties), '--validate', TEST];
  const { command, summary, configurations } = await simulate(job, flags);
  const busy = Object.values(summary.busy_seconds);
  return {
    command,
    seconds: summary.elapsed_seconds,
    working: busy.reduce((sum, seconds) => sum + seconds),
    busy: Math.min(...busy) / summary.elapsed_seconds,
    rounds: summary.rounds_trained,
    accuracy: configurations[0].score,
  };
}

/** A million parameters and their momentum make 8 MB for each configuration. */
async function memory(samples) {
  const job = {
    rounds: 1,
    nn_define: [1000, 1000, 3].map((width) => ({ layer: 'Linear', out_features: width })),
    loss: JOB.loss,
    optimizer: JOB.optimizer,
    trainer: { batch_size: -1 },
    dataset: { label: 'Species' },
    secure_aggregation: false,
    search: { method: 'random', samples, space: { 'optimizer.lr': { log_uniform: [1e-4, 1e-2] } } },
  };
  const { peakMegabytes } = await simulate(job, ['--data', PENGUINS, '--parties', '2']);
  return { Configurations: samples, 'Their models, MB': 8 * samples, 'Server, MB': peakMegabytes.toFixed(0) };
}

export default async function run() {
  if (!existsSync(TRAIN)) throw new Error(`${TRAIN} is missing. Set FASHION_MNIST to the folder with the IDX files.`);
  const [alone, grid] = [[], []];
  for (let i = 0; i < REPEATS; i++) {
    // One party with all rows trains the configurations in one thread.
    alone.push(await search('grid', 1));
    grid.push(await search('grid', 2));
  }
  const hyperband = [await search('hyperband', 2)];
  const middle = (runs, key) => median(runs.map((one) => one[key]));
  // Only the time in which that thread trains counts, so none of a search's own cost slows the peer down.
  const oneThread = middle(alone, 'working');
  const row = (name, runs, seconds = middle(runs, 'seconds')) => ({
    Search: name,
    Epochs: runs[0].rounds,
    'Training, s': seconds.toFixed(1),
    Speed: `${(oneThread / seconds).toFixed(2)}x`,
    'Least busy party': runs === alone ? '' : `${(100 * middle(runs, 'busy')).toFixed(1)} %`,
    'Whole command, s': middle(runs, 'command').toFixed(1),
    "Winner's accuracy": `${(100 * runs[0].accuracy).toFixed(2)} %`,
  });
  printTable([
    row('Grid, in one thread', alone, oneThread),
    row('Grid, hopping', grid),
    row('Hyperband, hopping', hyperband),
  ]);
  printTable([await memory(16), await memory(64)]);
}
