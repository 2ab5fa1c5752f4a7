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

const TEN_PARTIES = ['--data', TRAIN, '--parties', '10'];
const EXAMPLE = parse(readFileSync(new URL('../examples/fashion-mnist/job.yaml', import.meta.url), 'utf8'));
/** Most suites do not validate, so they have no accuracy to go by. */
const LENET_JOB = { ...EXAMPLE, best_by: undefined };

/**
 * Simulates ten LeNet parties, with `changes` to the example's job, and returns the log's entries for the rounds.
 * `prefix` goes before the command, and `onRound` is also given the simulation's process id. With a `side` of
 * `inTurns`, the sides begin their second rounds together.
 */
export async function simulateLeNet(
  folder,
  { changes, parties = TEN_PARTIES, flags = [], prefix = [], env, side, onRound },
) {
  if (!existsSync(TRAIN)) throw new Error(`${TRAIN} is missing. Set FASHION_MNIST to the folder with the IDX files.`);
  const job = join(folder, 'job.json');
  writeFileSync(
    job,
    JSON.stringify({ ...LENET_JOB, ...changes, trainer: { ...LENET_JOB.trainer, ...changes.trainer } }),
  );
  const simulate = ['simulate', job, ...parties, '--out', join(folder, 'run'), '--log-format', 'json'];
  const [command, ...args] = [...prefix, process.execPath, ENTENTE, ...simulate, ...flags];
  const child = spawn(command, args, { stdio: ['ignore', 'ignore', 'pipe'], env, detached: side !== undefined });
  side?.adopt(child.pid);
  const closed = once(child, 'close');
  const rounds = [];
  for await (const line of createInterface(child.stderr)) {
    const entry = JSON.parse(line);
    if (entry.level === 'error') throw new Error(entry.message);
    if (entry.event !== 'round') continue;
    if (rounds.push(entry) === 1) side?.hold();
    onRound?.(entry, child.pid);
  }
  await closed;
  return rounds;
}
