import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { existsSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { parse } from 'yaml';
import { ENTENTE } from './support.js';

/** Debian's package dataset-fashion-mnist puts the files here. */
const FOLDER = process.env.FASHION_MNIST ?? '/usr/share/datasets/fashion-mnist';
export const TRAIN = join(FOLDER, 'train-images-idx3-ubyte.gz');
export const TEST = join(FOLDER, 't10k-images-idx3-ubyte.gz');

const LENET_JOB = parse(readFileSync(new URL('../examples/fashion-mnist/job.yaml', import.meta.url), 'utf8'));

/**
 * Simulates ten LeNet parties, with `changes` to the example's job, and returns the log's entries for the rounds.
 * `prefix` goes before the command, and `onRound` is also given the simulation's process id.
 */
export async function simulateLeNet(folder, { changes, flags = [], prefix = [], onRound }) {
  if (!existsSync(TRAIN)) throw new Error(`${TRAIN} is missing. Set FASHION_MNIST to the folder with the IDX files.`);
  const job = join(folder, 'job.json');
  writeFileSync(
    job,
    JSON.stringify({ ...LENET_JOB, ...changes, trainer: { ...LENET_JOB.trainer, ...changes.trainer } }),
  );
  const simulate = [
    'simulate',
    job,
    '--data',
    TRAIN,
    '--parties',
    '10',
    '--out',
    join(folder, 'run'),
    '--log-format',
    'json',
  ];
  const [command, ...args] = [...prefix, process.execPath, ENTENTE, ...simulate, ...flags];
  const child = spawn(command, args, { stdio: ['ignore', 'ignore', 'pipe'] });
  const closed = once(child, 'close');
  const rounds = [];
  for await (const line of createInterface(child.stderr)) {
    const entry = JSON.parse(line);
    if (entry.level === 'error') throw new Error(entry.message);
    if (entry.event !== 'round') continue;
    rounds.push(entry);
    onRound?.(entry, child.pid);
  }
  await closed;
  return rounds;
}
