import { writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { Random } from '#core';
import { TrainedModel } from 'entente/trainers';
import { federation, recorder } from './federation.js';

export const PATIENT_JOB = {
  rounds: 6,
  nn_define: [{ layer: 'Linear', out_features: 1 }],
  loss: { loss_fn: 'BCEWithLogitsLoss' },
  optimizer: { optimizer: 'Adam', lr: 0.1 },
  trainer: { batch_size: 64 },
  dataset: { label: 'finding' },
};

/** A table whose first `cases` rows have cancer, and a marker that is `shift` deviations higher. The rest is noise. */
export function writePatients(folder, name, { rows, cases, shift = 2, noise = 1 }) {
  const random = new Random(7, name);
  const normal = () => random.normal();
  const others = Array.from({ length: noise }, (_, i) => `noise${i}`);
  const lines = Array.from({ length: rows }, (_, row) =>
    [row < cases ? 'cancer' : 'healthy', normal() + (row < cases ? shift : 0), ...others.map(normal)].join(),
  );
  const path = join(folder, `${name}.csv`);
  writeFileSync(path, `${[['finding', 'marker', ...others].join(), ...lines].join('\n')}\n`);
  return path;
}

/** A federation of these tables, by party. */
export function hospitals(tables) {
  const site = federation();
  const file = (name, table) => writePatients(site.folder, name, table);
  const join = (name, options) => site.party(name, { data: file(name, tables[name]), ...options });
  const serve = (changes, options) => site.serve({ ...PATIENT_JOB, parties: Object.keys(tables), ...changes }, options);
  const run = async (changes, options) => {
    const server = await serve(changes, options);
    const parties = Object.keys(tables).map((name) => join(name));
    const result = await server.finished;
    await Promise.all(parties.map(({ finished }) => finished));
    const warnings = server.log.entries.flatMap(({ level, message }) =>
      level === 'warn' && !/TLS/.test(message) ? message : [],
    );
    return { ...result, log: server.log, warnings, parties };
  };
  return { ...site, file, join, serve, run };
}

/** What a model makes of a labelled file. */
export async function useModel(path, data, options = {}) {
  const model = await TrainedModel.load(path, { log: recorder(), ...options });
  const [measures, predictions] = [await model.evaluate(data), []];
  for await (const prediction of model.predict(data)) predictions.push(prediction);
  await model.close();
  return { measures, predictions, checkpoint: model.checkpoint };
}
