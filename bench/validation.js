// What groups of ten cost the measures: three parties' pooled validation against the server's exact one of the same rows.
import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { runClient } from 'entente/client';
import { floatTensor, Random, writeSafetensors } from 'entente/core';
import { startServer } from 'entente/server';
import { inScratch, printTable } from './support.js';

const PARTIES = ['a', 'b', 'c'];
const DRAWS = 30;
const log = { error() {}, warn() {}, info() {}, debug() {} };

/** A row's logits are its inputs: unit normals, shifted by its class. Class k is 1 / (k + 1) as common as the first. */
function rowOf(random, classes) {
  const weights = Array.from({ length: classes }, (_, k) => 1 / (k + 1));
  let left = random.uniform(
    0,
    weights.reduce((sum, weight) => sum + weight),
  );
  const label = weights.findIndex((weight) => (left -= weight) < 0);
  const logits =
    classes === 2 ? [random.normal(1.5 * label - 1.2)] : weights.map((_, k) => random.normal(k === label ? 2 : 0));
  return [...logits, label].join();
}

/** The measures from the parties' tallies, and the exact ones. */
function measure({ rows, classes, seed }) {
  return inScratch(async (folder) => {
    const [random, width] = [new Random(seed, rows), classes === 2 ? 1 : classes];
    const lines = Array.from({ length: rows }, () => rowOf(random, classes));
    const header = [...Array.from({ length: width }, (_, i) => `x${i}`), 'y'].join();
    const save = (name, some) => (
      writeFileSync(join(folder, name), [header, ...some, ''].join('\n')),
      join(folder, name)
    );
    const identity = Array.from({ length: width ** 2 }, (_, i) => Number(i % (width + 1) === 0));
    const start = join(folder, 'start.safetensors');
    await writeSafetensors(start, new Map([['0.weight', floatTensor(identity, [width, width])]]));
    const job = {
      parties: PARTIES,
      rounds: 0,
      initial_weights: start,
      nn_define: [{ layer: 'Linear', out_features: width, bias: false }],
      loss: { loss_fn: classes === 2 ? 'BCEWithLogitsLoss' : 'CrossEntropyLoss' },
      optimizer: { optimizer: 'SGD' },
      dataset: { scale: 'none', classes: [...Array(classes).keys()] },
    };
    const validate = save('all.csv', lines);
    const server = await startServer({
      job,
      out: join(folder, 'run'),
      listen: '127.0.0.1:0',
      security: { federation: join(folder, 'federation') },
      validate,
      log,
    });
    const parties = PARTIES.map((name, index) => {
      const data = save(
        `${name}.csv`,
        lines.filter((_, row) => row % PARTIES.length === index),
      );
      return runClient({ target: { invite: server.invites.get(name) }, data, state: join(folder, name), log });
    });
    const [{ last }] = await Promise.all([server.finished, ...parties]);
    return [last.party_validation, last.validation];
  });
}

export default async function validation() {
  const table = [];
  for (const rows of [100, 500, 2000]) {
    const errors = async (classes, names) => {
      const draws = [];
      for (let seed = 0; seed < DRAWS; seed++) draws.push(await measure({ rows, classes, seed }));
      const mean = (name) => draws.reduce((sum, [told, exact]) => sum + Math.abs(told[name] - exact[name]), 0) / DRAWS;
      return Object.fromEntries(names.map((name) => [`${classes} classes: ${name}`, mean(name).toFixed(4)]));
    };
    table.push({ Rows: rows, ...(await errors(2, ['auc', 'ks', 'accuracy', 'f1'])), ...(await errors(5, ['f1'])) });
  }
  printTable(table);
}
