// Reads generated tables of 30 number columns with Entente, pandas and csv-parse, each in a process of its own.
import { execFileSync } from 'node:child_process';
import { appendFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { fileURLToPath } from 'node:url';
import { Random } from 'entente/core';
import { inScratch, median, printTable, PYTHON } from './support.js';

const COLUMNS = 30;
const SIZES = [100_000, 1_000_000];
const RUNS = 3;
const ROWS_PER_WRITE = 10_000;

const here = (name) => fileURLToPath(new URL(name, import.meta.url));

function writeTable(path, rows) {
  const random = new Random('tables');
  writeFileSync(path, `id,y,${Array.from({ length: COLUMNS }, (_, i) => `x${i}`).join(',')}\n`);
  const cells = Array.from({ length: 9973 }, () => random.normal(0, 100).toFixed(4));
  for (let first = 0; first < rows; first += ROWS_PER_WRITE) {
    const lines = Array.from({ length: ROWS_PER_WRITE }, (_, i) => {
      const values = Array.from({ length: COLUMNS }, () => cells[random.uint32() % cells.length]);
      return `${first + i},${random.below(2)},${values.join(',')}\n`;
    });
    appendFileSync(path, lines.join(''));
  }
}

function run(command, ...args) {
  return JSON.parse(execFileSync(command, args, { encoding: 'utf8' }));
}

function measure(path, rows) {
  const [entente, pandas] = [[], []];
  for (let i = 0; i < RUNS; i++) {
    entente.push(run(process.execPath, here('tables/read.js'), 'entente', path));
    pandas.push(run(PYTHON, here('tables/read.py'), path));
  }
  if ([...entente, ...pandas].some((result) => result.rows !== rows)) throw new Error('A reader lost rows');
  const middle = (results, key) => median(results.map((result) => result[key]));
  const peak = (results) => `${Math.round(Math.max(...results.map(({ peakBytes }) => peakBytes)) / 1e6)} MB`;
  return {
    Rows: rows.toLocaleString('en'),
    Read: `${middle(entente, 'seconds').toFixed(2)} s`,
    pandas: `${middle(pandas, 'seconds').toFixed(2)} s`,
    'Read / pandas': (middle(entente, 'seconds') / middle(pandas, 'seconds')).toFixed(2),
    'Ready to train': `${middle(entente, 'readySeconds').toFixed(2)} s`,
    'Peak memory': peak(entente),
    Allowed: `${(3 * 4 * rows * COLUMNS) / 1e6 + 150} MB`,
    "pandas' peak": peak(pandas),
  };
}

export default async function tables() {
  await inScratch((folder) => {
    const paths = SIZES.map((rows) => join(folder, `${rows}.csv`));
    SIZES.forEach((rows, i) => writeTable(paths[i], rows));
    printTable(SIZES.map((rows, i) => measure(paths[i], rows)));
    const { seconds } = run(process.execPath, here('tables/read.js'), 'csv-parse', paths[0]);
    console.log(`csv-parse takes ${seconds.toFixed(2)} s to split and convert the smaller table.`);
  });
}
