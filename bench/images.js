// LeNet on Fashion-MNIST as folders of PNG files, beside the same pictures from their IDX arrays.
import { spawnSync } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { crc32, deflateSync, gunzipSync } from 'node:zlib';
import { parse } from 'yaml';
import { TEST, TRAIN } from './fashion-mnist.js';
import { ENTENTE, inScratch, median, printTable } from './support.js';

const PICTURES = Number(process.env.PICTURES ?? 60_000);
const ROUNDS = 5;
const RUNS = 2;
const SIDE = 28;
const [IMAGES_HEADER, LABELS_HEADER] = [16, 8];
const LENET_JOB = parse(readFileSync(new URL('../examples/fashion-mnist/job.yaml', import.meta.url), 'utf8'));

function words(...values) {
  return Buffer.from(Uint32Array.from(values).buffer).swap32();
}

/** An 8-bit grey PNG. Through sharp, writing them all would take longer than the training. */
function png(pixels) {
  const part = (name, body) => {
    const named = Buffer.concat([Buffer.from(name), body]);
    return [words(body.length), named, words(crc32(named))];
  };
  const lines = Buffer.alloc(SIDE * (SIDE + 1));
  for (let y = 0; y < SIDE; y++) pixels.copy(lines, y * (SIDE + 1) + 1, y * SIDE, (y + 1) * SIDE);
  return Buffer.concat([
    Buffer.from('\x89PNG\r\n\x1a\n', 'latin1'),
    ...part('IHDR', Buffer.concat([words(SIDE, SIDE), Buffer.of(8, 0, 0, 0, 0)])),
    ...part('IDAT', deflateSync(lines)),
    ...part('IEND', Buffer.alloc(0)),
  ]);
}

/** Writes a set both ways. The arrays are sorted by class as the folders are, so both runs see the same batches. */
function writeOut(source, folder) {
  const images = gunzipSync(readFileSync(source)).subarray(IMAGES_HEADER);
  const labelsFile = source.replace(/images-idx3(?=[^/]*$)/, 'labels-idx1');
  const labels = gunzipSync(readFileSync(labelsFile)).subarray(LABELS_HEADER, LABELS_HEADER + PICTURES);
  const rows = [...labels.keys()].sort((a, b) => labels[a] - labels[b]);
  const pixelsOf = (row) => images.subarray(row * SIDE * SIDE, (row + 1) * SIDE * SIDE);
  const [image, array] = [join(folder, 'png'), join(folder, 'images-idx3-ubyte')];
  for (const label of new Set(labels)) mkdirSync(join(image, String(label)), { recursive: true });
  for (const row of rows) {
    writeFileSync(join(image, String(labels[row]), `${String(row).padStart(5, '0')}.png`), png(pixelsOf(row)));
  }
  writeFileSync(array, Buffer.concat([words(0x803, rows.length, SIDE, SIDE), ...rows.map(pixelsOf)]));
  writeFileSync(join(folder, 'labels-idx1-ubyte'), Buffer.concat([words(0x801, rows.length), labels.toSorted()]));
  return { image, array };
}

/** One party, one epoch a round. The test set is scored afterwards, so that a round's time is its epoch's. */
function simulate(name, { train, test }) {
  return inScratch((folder) => {
    const [job, out] = [join(folder, 'job.json'), join(folder, 'run')];
    const trainer = { ...LENET_JOB.trainer, local_epochs: 1 };
    const changes = { rounds: ROUNDS, trainer, dataset: { name }, secure_aggregation: false };
    writeFileSync(job, JSON.stringify({ ...LENET_JOB, ...changes }));
    const began = performance.now();
    const { stderr } = entente('simulate', job, '--party', `only=${train[name]}`, '--out', out, '--log-format', 'json');
    const seconds = (performance.now() - began) / 1000;
    const entries = stderr.split('\n').flatMap((line) => (line ? [JSON.parse(line)] : []));
    const rounds = entries.filter(({ event }) => event === 'round').map((entry) => entry.seconds);
    const { accuracy, loss } = JSON.parse(entente('evaluate', out, '--data', test[name], '--json').stdout);
    return { epochs: rounds.slice(1), rest: seconds - rounds.reduce((sum, time) => sum + time), accuracy, loss };
  });
}

function entente(...args) {
  const result = spawnSync(process.execPath, [ENTENTE, ...args], { encoding: 'utf8' });
  if (result.status !== 0) throw new Error(result.stderr);
  return result;
}

export default async function images() {
  if (!existsSync(TRAIN)) throw new Error(`${TRAIN} is missing. Set FASHION_MNIST to the folder with the IDX files.`);
  await inScratch(async (folder) => {
    const data = { train: writeOut(TRAIN, join(folder, 'train')), test: writeOut(TEST, join(folder, 'test')) };
    const runs = { array: [], image: [] };
    for (let i = 0; i < RUNS; i++) for (const name in runs) runs[name].push(await simulate(name, data));
    const epochOf = (name) => median(runs[name].flatMap(({ epochs }) => epochs));
    printTable(
      Object.entries(runs).map(([name, own]) => ({
        'Data set': `\`${name}\``,
        'Test accuracy, %': (100 * own[0].accuracy).toFixed(2),
        'Test loss': own[0].loss.toFixed(6),
        'Epoch, s': epochOf(name).toFixed(2),
        'Times the arrays': (epochOf(name) / epochOf('array')).toFixed(2),
        'Outside the rounds, s': median(own.map(({ rest }) => rest)).toFixed(1),
      })),
    );
  });
}
