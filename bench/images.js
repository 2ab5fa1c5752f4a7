// LeNet on Fashion-MNIST as folders of PNG files, beside the same pictures from their IDX arrays.
import { execFile } from 'node:child_process';
import { existsSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { promisify } from 'node:util';
import { crc32, deflateSync, gunzipSync } from 'node:zlib';
import { simulateLeNet, TEST, TRAIN } from './fashion-mnist.js';
import { ENTENTE, inScratch, printTable } from './support.js';
import { inTurns } from './turns.js';

const PICTURES = Number(process.env.PICTURES ?? 60_000);
const ROUNDS = 7;
const SIDE = 28;
const [IMAGES_HEADER, LABELS_HEADER] = [16, 8];
const run = promisify(execFile);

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
function train(name, data, side) {
  return inScratch(async (folder) => {
    const changes = { rounds: ROUNDS, trainer: { local_epochs: 1 }, dataset: { name }, secure_aggregation: false };
    const ends = [];
    const onRound = () => ends.push(side.now() / 1000);
    await simulateLeNet(folder, { changes, parties: ['--party', `only=${data.train[name]}`], side, onRound });
    const { stdout } = await run(process.execPath, [
      ENTENTE,
      'evaluate',
      join(folder, 'run'),
      '--data',
      data.test[name],
      '--json',
    ]);
    return { first: ends[0], epoch: (ends.at(-1) - ends[0]) / (ROUNDS - 1), ...JSON.parse(stdout) };
  });
}

export default async function images() {
  if (!existsSync(TRAIN)) throw new Error(`${TRAIN} is missing. Set FASHION_MNIST to the folder with the IDX files.`);
  await inScratch(async (folder) => {
    const data = { train: writeOut(TRAIN, join(folder, 'train')), test: writeOut(TEST, join(folder, 'test')) };
    const names = ['array', 'image'];
    const results = await inTurns(names.map((name) => (side) => train(name, data, side)));
    printTable(
      results.map(({ accuracy, loss, epoch, first }, i) => ({
        'Data set': `\`${names[i]}\``,
        'Test accuracy, %': (100 * accuracy).toFixed(2),
        'Test loss': loss.toFixed(6),
        'Cached epoch, s': epoch.toFixed(2),
        'Times the arrays': (epoch / results[0].epoch).toFixed(2),
        'Start and first epoch, s': first.toFixed(1),
      })),
    );
  });
}
