// One party with a real server, alone (fedavg) and with a worker over mutual TLS. Each computes on one thread. Linux only.
import { spawn } from 'node:child_process';
import { once } from 'node:events';
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { createInterface } from 'node:readline';
import { floatTensor, Random, sizeOf } from '#core';
import { encodeNpz } from '#trainers';
import { ENTENTE, inScratch, median, printTable, processorMilliseconds } from './support.js';

const QUICK = process.env.QUICK !== undefined;
const ROUNDS = QUICK ? 2 : 4;
const MICROBATCHES = 8;

const relu = { layer: 'ReLU' };
const dense = (width) => [{ layer: 'Linear', out_features: width }, relu];
const convolution = (channels) => [{ layer: 'Conv2d', out_channels: channels, kernel_size: 3, padding: 1 }, relu];
const times = (count, layers) => Array(count).fill(layers).flat();

const NETS = {
  'Dense, 16 x 512': {
    layers: [...dense(512), ...times(16, dense(512)), { layer: 'Linear', out_features: 10 }],
    rowShape: [64],
    rows: QUICK ? 256 : 24_576,
    batch: 4096,
    cuts: { 'balanced cut': 18, 'early cut': 2 },
  },
  'Convolutions, 6 x 128': {
    layers: [
      ...convolution(16),
      { layer: 'MaxPool2d', kernel_size: 2 },
      ...convolution(128),
      ...times(6, convolution(128)),
      { layer: 'AdaptiveAvgPool2d', output_size: 1 },
      { layer: 'Flatten' },
      { layer: 'Linear', out_features: 10 },
    ],
    rowShape: [3, 16, 16],
    rows: QUICK ? 64 : 2048,
    batch: 1024,
    cuts: { 'balanced cut': 11, 'early cut': 3 },
  },
  // Too little work for each message: this one shows what a pipeline costs.
  'Dense, 2 x 200': {
    layers: [...times(2, dense(200)), { layer: 'Linear', out_features: 10 }],
    rowShape: [784],
    rows: QUICK ? 128 : 8192,
    batch: 64,
    cuts: { 'early cut': 2 },
  },
};

async function writeRows(path, { rowShape, rows }) {
  const random = new Random('pipeline');
  const x = floatTensor(
    new Float32Array(rows * sizeOf(rowShape)).map(() => random.normal()),
    [rows, ...rowShape],
  );
  const y = { dtype: 'int32', shape: [rows], data: new Int32Array(rows).map((_, row) => row % 10) };
  writeFileSync(path, Buffer.concat(await encodeNpz(new Map(Object.entries({ x, y })))));
}

/** Starts the command. `listening` gives its address, and `onEntry` hears each line of its log. */
function start(args, onEntry = () => {}) {
  const child = spawn(process.execPath, [ENTENTE, ...args, '--log-format', 'json'], {
    stdio: ['ignore', 'ignore', 'pipe'],
  });
  const ended = once(child, 'exit');
  const listening = new Promise((resolve) => {
    createInterface({ input: child.stderr }).on('line', (line) => {
      const entry = JSON.parse(line);
      if (entry.level === 'error') console.error(entry.message);
      if (entry.event === 'listening') resolve(entry.address);
      onEntry(entry);
    });
  });
  return { child, ended, listening };
}

/** What each round but the first, which compiles, took from the end of the one before. */
function measure(net, { cut, batch = net.batch }) {
  return inScratch(async (folder) => {
    const at = (name) => join(folder, name);
    const staged =
      cut === undefined ? { name: 'fedavg' } : { name: 'pipeline', cuts: [cut], microbatches: MICROBATCHES };
    const job = {
      parties: ['party'],
      rounds: ROUNDS,
      nn_define: net.layers,
      loss: { loss_fn: 'CrossEntropyLoss' },
      optimizer: { optimizer: 'SGD', lr: 0.01, momentum: 0.9 },
      trainer: { ...staged, batch_size: batch },
      dataset: { name: 'array', classes: [...Array(10).keys()] },
      secure_aggregation: false,
    };
    writeFileSync(at('job.json'), JSON.stringify(job));
    writeFileSync(at('policy.yaml'), 'secure_aggregation: false\n');
    await writeRows(at('rows.npz'), net);
    const server = start(['server', at('job.json'), '--out', at('run'), '--listen', '127.0.0.1:0', '--insecure']);
    const worker = start(['worker', '--listen', '127.0.0.1:0', '--state', at('worker'), '--party', 'party']);
    try {
      const [address] = await Promise.all([server.listening, worker.listening]);
      const marks = [];
      const mark = ({ event }) => {
        if (event !== 'round') return;
        marks.push({
          wall: performance.now() / 1000,
          party: processorMilliseconds(party.child.pid) / 1000,
          worker: processorMilliseconds(worker.child.pid) / 1000,
        });
      };
      const identity = ['--insecure', '--server', address, '--name', 'party', '--state', at('party')];
      const workers = cut === undefined ? [] : ['--worker-invite', at('worker/invites/party.invite')];
      const party = start(
        ['client', ...identity, '--data', at('rows.npz'), '--policy', at('policy.yaml'), ...workers],
        mark,
      );
      const [code] = await party.ended;
      if (code !== 0) throw new Error(`The party exited with ${code}.`);
      return marks
        .slice(1)
        .map((now, i) => Object.fromEntries(Object.keys(now).map((key) => [key, now[key] - marks[i][key]])));
    } finally {
      for (const { child } of [server, worker]) child.kill('SIGKILL');
      await Promise.all([server.ended, worker.ended]);
    }
  });
}

export default async function pipeline() {
  const table = [];
  for (const [name, net] of Object.entries(NETS)) {
    const sides = {
      fedavg: {},
      // Micro-batches fit the cache better, which one machine could have without a pipeline.
      'fedavg, small batches': { batch: net.batch / MICROBATCHES },
      ...Object.fromEntries(Object.entries(net.cuts).map(([side, cut]) => [side, { cut }])),
    };
    const rounds = {};
    for (const [side, settings] of Object.entries(sides)) rounds[side] = await measure(net, settings);
    const usual = (side, key) => median(rounds[side].map((round) => round[key]));
    const alone = (key) => Math.min(usual('fedavg', key), usual('fedavg, small batches', key));
    for (const side of Object.keys(sides)) {
      table.push({
        Net: name,
        Trainer: side,
        'Round, s': usual(side, 'wall').toFixed(2),
        'Times as fast': (alone('wall') / usual(side, 'wall')).toFixed(2),
        "Party's processor, s": usual(side, 'party').toFixed(2),
        'Times less': (alone('party') / usual(side, 'party')).toFixed(1),
        "Worker's processor, s": usual(side, 'worker').toFixed(2),
      });
    }
  }
  printTable(table);
}
