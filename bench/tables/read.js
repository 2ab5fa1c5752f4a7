// Usage: read.js entente|csv-parse FILE. Prints the times and the process's peak memory as JSON.
import { createReadStream } from 'node:fs';
import { finished } from 'node:stream/promises';
import { parse } from 'csv-parse';
import { Registry, SILENT } from '#core';
import { DATA_PLUGINS, openData, localSchema } from '#data';

const [reader, path] = process.argv.slice(2);
const start = performance.now();
const elapsed = () => (performance.now() - start) / 1000;

async function withEntente() {
  const options = { dataset: { name: 'table' }, task: 'auto', labels: 'classes', registry: new Registry(DATA_PLUGINS) };
  const request = { path, labels: 'classes', purpose: 'train', log: SILENT };
  const source = await openData(options.dataset, options.registry, request);
  const seconds = elapsed();
  await source.fingerprint();
  const { rows } = await source.encode(await localSchema(source, options));
  return { rows, seconds, readySeconds: elapsed() };
}

async function withCsvParse() {
  let sum = 0;
  const records = createReadStream(path).pipe(parse({ from_line: 2 }));
  await finished(records.on('data', (cells) => cells.forEach((cell) => (sum += Number(cell)))));
  return { sum, seconds: elapsed() };
}

const result = await (reader === 'entente' ? withEntente() : withCsvParse());
console.log(JSON.stringify({ ...result, peakBytes: process.resourceUsage().maxRSS * 1024 }));
