import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { floatsOf, floatTensor, writeSafetensors } from 'entente/core';
import { federation } from './federation.js';

/**
 * A federation small enough to follow by hand. The model is y = wx from w = 0, and each party holds `rows` copies of one
 * point, so its gradient is 2x(wx - y). `points` is `{ name: { x, y, rows } }`.
 */
export async function pointFederation(points) {
  const site = federation();
  const fileOf = (name) => join(site.folder, `${name}.csv`);
  for (const [name, { x, y, rows }] of Object.entries(points))
    writeFileSync(fileOf(name), `x,y\n${`${x},${y}\n`.repeat(rows)}`);
  const start = join(site.folder, 'start.safetensors');
  await writeSafetensors(start, new Map([['0.weight', floatTensor([0], [1, 1])]]));
  const job = {
    parties: Object.keys(points),
    task: 'regression',
    nn_define: [{ layer: 'Linear', out_features: 1, bias: false }],
    loss: { loss_fn: 'MSELoss' },
    optimizer: { optimizer: 'SGD', lr: 0.05 },
    dataset: { label: 'y', scale: 'none' },
    initial_weights: start,
  };
  const run = async (changes, options, partyOptions) => {
    const result = await runAll(site, { ...job, ...changes }, fileOf, options, partyOptions);
    return { ...result, w: floatsOf(result.checkpoint.weights, '0.weight')[0] };
  };
  return { ...site, run };
}

/** Runs a job with all of its parties, each on the file that `fileOf` gives. */
export async function runAll(site, job, fileOf, options = {}, partyOptions = {}) {
  const server = await site.serve(job, options);
  const parties = job.parties.map((name) =>
    site.party(name, { data: fileOf(name), plugins: options.plugins, ...partyOptions }),
  );
  // A party that is sent away does not know the cause.
  const ends = parties.map(({ finished }) =>
    finished.catch((error) => (/at the server/.test(error.message) ? server.finished : finished)),
  );
  return (await Promise.all([server.finished, ...ends]))[0];
}
