// What the manifest, the exports, TensorBoard and MLflow add to a round. Linux only, and it needs `mlflow`.
// TRACKING_REPEATS=1 is a quick check.
import { existsSync, readFileSync } from 'node:fs';
import { join } from 'node:path';
import { startMlflow } from '../scripts/mlflow-server.js';
import { simulateLeNet } from './fashion-mnist.js';
import { measure } from './federation/measure.js';
import { inScratch, median, printTable } from './support.js';

const REPEATS = Number(process.env.TRACKING_REPEATS ?? 2);
const LENET_ROUNDS = 5;
const STRIPPED = { bare: 'without-results.js', untracked: 'without-trackers.js', full: undefined };

/** Runs `action` so that the servers which it starts are those of one side. */
async function onSide(side, mlflow, action) {
  const before = process.env;
  const strip = STRIPPED[side] && `--import ${new URL(`tracking/${STRIPPED[side]}`, import.meta.url)}`;
  process.env = { ...before, MLFLOW_TRACKING_URI: mlflow.url, ...(strip && { NODE_OPTIONS: strip }) };
  try {
    return await action();
  } finally {
    process.env = before;
  }
}

/** In milliseconds. Linux counts in hundredths of a second, and includes threads that have ended. */
function ownTime(pid) {
  const fields = readFileSync(`/proc/${pid}/stat`, 'utf8').split(') ').at(-1).split(' ');
  return 10 * (Number(fields[11]) + Number(fields[12]));
}

function timeWithChildren(pid) {
  const children = readFileSync(`/proc/${pid}/task/${pid}/children`, 'utf8').split(' ').filter(Boolean);
  return children.reduce((sum, child) => sum + timeWithChildren(child), ownTime(pid));
}

/** Means from the end of the first round to the end of the last, so that work in the background counts. */
async function leNet(side, mlflow) {
  const marks = [];
  const onRound = (_, pid) =>
    marks.push({
      round: performance.now(),
      server: ownTime(pid),
      parties: timeWithChildren(pid) - ownTime(pid),
      mlflow: timeWithChildren(mlflow.pid),
    });
  await inScratch(async (folder) => {
    const changes = { rounds: LENET_ROUNDS, trainer: { local_epochs: 1 } };
    await onSide(side, mlflow, () => simulateLeNet(folder, { changes, onRound }));
    const wrong = ['exports', 'tensorboard'].find(
      (name) => existsSync(join(folder, 'run', name)) !== (side === 'full'),
    );
    if (wrong) throw new Error(`The ${side} side is not what it should be: look at ${wrong}/.`);
  });
  const [first, last] = [marks[0], marks.at(-1)];
  const perRound = Object.keys(first).map((key) => [key, (last[key] - first[key]) / (marks.length - 1)]);
  return { ...Object.fromEntries(perRound), ending: performance.now() - last.round };
}

async function withoutTraining(side, mlflow, settings) {
  const { ends } = await onSide(side, mlflow, () => measure('entente', settings));
  const counted = ends.slice(Math.floor(ends.length / 5));
  return { round: (counted.at(-1) - counted[0]) / (counted.length - 1) };
}

/** Runs the sides in turn, in an order that flips, and returns each side's medians. */
async function compare(sides, repeats, run) {
  const results = Object.fromEntries(sides.map((side) => [side, []]));
  for (let repeat = 0; repeat < repeats; repeat++) {
    for (const side of repeat % 2 ? sides.toReversed() : sides) results[side].push(await run(side));
  }
  const medians = (runs) =>
    Object.fromEntries(Object.keys(runs[0]).map((key) => [key, median(runs.map((r) => r[key]))]));
  return sides.map((side) => ({ ...medians(results[side]), rounds: results[side].map(({ round }) => round) }));
}

const percent = (part, whole) => `${((100 * part) / whole).toFixed(1)} %`;

export default async function tracking() {
  const mlflow = await startMlflow();
  try {
    // MLflow loads much of itself on its first requests.
    await withoutTraining('full', mlflow, { parties: 2, size: '4 kB', rounds: 5 });
    const [bare, full] = await compare(['bare', 'full'], REPEATS, (side) => leNet(side, mlflow));
    const work = bare.server + bare.parties;
    const row = (name, key, whole) => ({
      'LeNet, ms': name,
      Without: bare[key].toFixed(0),
      With: full[key].toFixed(0),
      'Added, of a round': whole ? percent(full[key] - bare[key], whole) : '',
    });
    const spread = ({ rounds }) => `${Math.min(...rounds).toFixed(0)} to ${Math.max(...rounds).toFixed(0)}`;
    printTable([
      row('A round', 'round', bare.round),
      { ...row('Its range over the runs', 'round'), Without: spread(bare), With: spread(full) },
      row("The parties' processor time in it", 'parties'),
      row("The server's", 'server', work),
      row("MLflow's", 'mlflow', work),
      row('From the last round to the exit', 'ending'),
    ]);

    const rows = [];
    for (const settings of [
      { parties: 10, size: '4 kB', rounds: 500 },
      { parties: 2, size: '100 MB', rounds: 3 },
    ]) {
      const sides = await compare(Object.keys(STRIPPED), 1, (side) => withoutTraining(side, mlflow, settings));
      const [none, untracked, all] = sides.map(({ round }) => round.toPrecision(4));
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
