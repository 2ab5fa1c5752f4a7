// What the manifest, the exports, TensorBoard and MLflow add to a round. Linux only, and it needs `mlflow`.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startMlflow } from '../scripts/mlflow-server.js';
import { simulateLeNet } from './fashion-mnist.js';
import { measure } from './federation/measure.js';
import { inScratch, printTable, processorMilliseconds } from './support.js';
import { inTurns } from './turns.js';

const LENET_ROUNDS = 13;
const STRIPPED = { bare: 'without-results.js', untracked: 'without-trackers.js', full: undefined };

/** The environment in which a server is that of one variant. */
function environmentOf(variant, mlflow) {
  const strip = STRIPPED[variant] && `--import ${new URL(`tracking/${STRIPPED[variant]}`, import.meta.url)}`;
  return { ...process.env, MLFLOW_TRACKING_URI: mlflow.url, ...(strip && { NODE_OPTIONS: strip }) };
}

function timeWithChildren(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return children.reduce((sum, child) => sum + timeWithChildren(child), processorMilliseconds(pid));
}

/** Means from the end of the first round to the end of the last, so that work in the background counts. */
async function leNet(variant, mlflow, side) {
  const marks = [];
  const onRound = (_, pid) =>
    marks.push({
      round: side.now(),
      server: processorMilliseconds(pid),
      parties: timeWithChildren(pid) - processorMilliseconds(pid),
      mlflow: timeWithChildren(mlflow.pid),
    });
  await inScratch(async (folder) => {
    const changes = { rounds: LENET_ROUNDS, trainer: { local_epochs: 1 } };
    await simulateLeNet(folder, { changes, env: environmentOf(variant, mlflow), side, onRound });
    const wrong = ['exports', 'tensorboard'].find(
      (name) => existsSync(join(folder, 'run', name)) !== (variant === 'full'),
    );
    if (wrong) throw new Error(`The ${variant} variant is not what it should be: look at ${wrong}/.`);
  });
  const [first, last] = [marks[0], marks.at(-1)];
  const perRound = Object.keys(first).map((key) => [key, (last[key] - first[key]) / (marks.length - 1)]);
  return { ...Object.fromEntries(perRound), ending: side.now() - last.round };
}

/** Milliseconds a round. */
async function withoutTraining(variant, mlflow, settings) {
  const before = process.env;
  process.env = environmentOf(variant, mlflow);
  const { ends } = await measure('entente', settings).finally(() => (process.env = before));
  const counted = ends.slice(Math.floor(ends.length / 5));
  return (counted.at(-1) - counted[0]) / (counted.length - 1);
}

const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)} %`;

export default async function tracking() {
  const mlflow = await startMlflow();
  try {
    // MLflow loads much of itself on its first requests.
    await withoutTraining('full', mlflow, { parties: 2, size: '4 kB', rounds: 5 });
    const [bare, full] = await inTurns(['bare', 'full'].map((variant) => (side) => leNet(variant, mlflow, side)));
    const work = bare.server + bare.parties;
    const row = (name, key, whole) => ({
      'LeNet, ms': name,
      Without: bare[key].toFixed(0),
      With: full[key].toFixed(0),
      'Added, of a round': whole ? percent(full[key] - bare[key], whole) : '',
    });
    printTable([
      row('A round', 'round', bare.round),
      row("The parties' processor time in it", 'parties'),
      row("The server's", 'server', work),
      { ...row("MLflow's", 'mlflow'), Without: '', 'Added, of a round': percent(full.mlflow, work) },
      row('From the last round to the exit', 'ending'),
    ]);

    const rows = [];
    for (const settings of [
      { parties: 10, size: '4 kB', rounds: 500 },
      { parties: 2, size: '100 MB', rounds: 3 },
    ]) {
      const times = [];
      for (const variant of Object.keys(STRIPPED)) times.push(await withoutTraining(variant, mlflow, settings));
      const [none, untracked, all] = times.map((time) => time.toPrecision(4));
      rows.push({
        'No training': `${settings.parties} parties, ${settings.size}`,
        'Without, ms': none,
        'Manifest and exports, ms': untracked,
        'And trackers, ms': all,
      });
    }
    printTable(rows);
  } finally {
    mlflow.stop();
  }
}
