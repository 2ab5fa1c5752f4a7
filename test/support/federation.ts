import { readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runClient } from 'entente/client';
import { openModel } from 'entente/core';
import { startServer } from 'entente/server';
import { onTestFinished } from 'vitest';
import { runParty } from '#workflows';
import { ROOT } from './command.js';
import { scratch } from './scratch.js';

export const ISLANDS = ['biscoe', 'dream', 'torgersen'];
export const penguins = (name) => join(ROOT, 'examples/penguins', `${name}.csv`);
export const ISLAND_FLAGS = ISLANDS.flatMap((name) => ['--party', `${name}=${penguins(name)}`]);

/** Adam and shuffling, so that the result depends on every party's saved state and on the seed. */
export const PENGUIN_JOB = {
  parties: ISLANDS,
  rounds: 4,
  nn_define: [{ layer: 'Linear', out_features: 8 }, { layer: 'ReLU' }, { layer: 'Linear', out_features: 3 }],
  loss: { loss_fn: 'CrossEntropyLoss' },
  optimizer: { optimizer: 'Adam', lr: 0.02 },
  trainer: { batch_size: 16 },
  dataset: { label: 'Species' },
};

export function writeJob(folder, changes = {}, name = 'job.json') {
  const path = join(folder, name);
  writeFileSync(path, JSON.stringify({ ...PENGUIN_JOB, ...changes }, null, 2));
  return path;
}

export function writePolicy(folder, policy) {
  const path = join(folder, 'policy.json');
  writeFileSync(path, JSON.stringify(policy));
  return path;
}

export function historyOf(out) {
  return readFileSync(join(out, 'history.jsonl'), 'utf8').split('\n').filter(Boolean).map(JSON.parse);
}

export function manifestOf(out) {
  return JSON.parse(readFileSync(join(out, 'train_result.json'), 'utf8'));
}

export async function weightsOf(model, options) {
  return (await openModel(model, options)).checkpoint.weights;
}

/** A logger that keeps its entries, and can wait for one. */
export function recorder() {
  const entries = [];
  const listeners = new Set();
  const write = (level) => (message, fields) => {
    entries.push({ ...fields, level, message });
    for (const listener of listeners) listener();
  };
  return {
    ...Object.fromEntries(['error', 'warn', 'info', 'debug'].map((level) => [level, write(level)])),
    entries,
    text: () => entries.map(({ message }) => message).join('\n'),
    /** Calls `action` in the very moment that a matching entry is written. */
    on: (pattern, action) => listeners.add(() => pattern.test(entries.at(-1).message) && action()),
    says: (pattern) =>
      new Promise((resolve) => {
        const look = () => entries.some(({ message }) => pattern.test(message)) && resolve();
        listeners.add(look);
        look();
      }),
  };
}

/** A server and parties in this process, over loopback gRPC. Whatever still runs is stopped when the test ends. */
export function federation(folder = scratch()) {
  const out = join(folder, 'run');
  const stateOf = (name) => join(folder, name);
  let address = '127.0.0.1:0';

  const stoppable = (start, log) => {
    const controller = new AbortController();
    const started = start(controller.signal);
    const finished = started.then((value) => value.finished ?? value);
    const failure = finished.then(
      () => undefined,
      (error) => error,
    );
    const stop = () => (controller.abort(), failure);
    onTestFinished(stop);
    return { started, handle: { finished, failure, stop, log } };
  };

  /** Later servers take the first one's port. */
  const serve = async (changes = {}, options = {}) => {
    const log = recorder();
    const settings = { job: { ...PENGUIN_JOB, ...changes }, out, listen: address, security: { insecure: true }, log };
    const { started, handle } = stoppable((signal) => startServer({ ...settings, signal, ...options }), log);
    const server = await started;
    address = server.address;
    return { ...server, ...handle };
  };

  const party = (name, { server = address, ...options } = {}) => {
    const log = recorder();
    const settings = { target: { server, name, insecure: true }, data: penguins(name), state: stateOf(name), log };
    // Its staff approve whatever they are asked, unless a test gives another `approve`.
    settings.approve = async () => true;
    // A shared profile, which lets a test watch the steps, is not a public option.
    const start = options.sharedProfile ? runParty : runClient;
    return stoppable((signal) => start({ ...settings, signal, ...options }), log).handle;
  };

  /** Runs a job to its end with all three islands. */
  const run = async (changes, options = {}, partyOptions = () => ({})) => {
    const server = await serve(changes, options);
    const parties = ISLANDS.map((name) => party(name, { plugins: options.plugins, ...partyOptions(name) }));
    // A party that fails by itself leaves the server waiting; one that the server sends away does not say the cause.
    const ownFailure = ({ finished }) =>
      finished.catch((error) => (/at the server/.test(error.message) ? server.finished : finished));
    const [result, ...results] = await Promise.all([server.finished, ...parties.map(ownFailure)]);
    return { ...result, results, server, parties, weights: result.checkpoint.weights };
  };

  return { folder, out, stateOf, serve, party, run };
}
