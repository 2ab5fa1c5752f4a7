import { join } from 'node:path';
import { canonicalJson, configurationFolder, EntenteError, type DataSchema, type ModelMeta } from '#core';
import type { Dataset } from '#data';
import { Runtime } from '#engine';
import { Evaluator, Model, openTrainer, timedData, type LocalTrainer } from '#trainers';
import { DUMP_FOLDER, openDump } from '../debug/dump-folder.js';
import { Crew } from '../pipeline/crew.js';
import { checkOwnFreezing, checkSize } from '../policy.js';
import type { Party } from './party.js';
import { openValidation, type Terms } from './terms.js';

/** The encoded data and the runtime, once the schema is fixed. Several workbenches can share them. */
export interface Materials {
  readonly data: Dataset;
  readonly validation: Dataset | undefined;
  readonly runtime: Runtime;
  close(): Promise<void>;
}

/** One net and its trainer. */
export interface Workbench {
  readonly model: Model;
  /** What the party weighs by. Where privacy protects people it counts those, since their rows would show. */
  readonly rows: number;
  readonly trainer: LocalTrainer;
  readonly validation: { readonly data: Dataset; readonly evaluator: Evaluator } | undefined;
  close(): Promise<void>;
}

/** The party's own view of the model. All but the schema comes from the job that its policy has passed. */
export function ownMeta({ job, offer }: Terms, { schema, nnDefine, loss }: ModelMeta): ModelMeta {
  if (canonicalJson([nnDefine, loss]) !== canonicalJson([job.nn_define, job.loss])) {
    throw new EntenteError('protocol', "The server's model is not that of the job it offered.");
  }
  const { optimizer, trainer, dataset } = job;
  return { nnDefine: job.nn_define, loss, optimizer, trainer, dataset, schema, plugins: offer.plugins };
}

export async function openMaterials(
  party: Party,
  { job, source, ownRows }: Terms,
  schema: DataSchema,
): Promise<Materials> {
  const data = await source.encode(schema);
  const validation =
    ownRows === source ? data : await (ownRows ?? (await openValidation(party, job, schema)))?.encode(schema);
  const runtime = await Runtime.open(party.options);
  return { data, validation, runtime, close: () => runtime.close() };
}

export async function openWorkbench(
  party: Party,
  terms: Terms,
  meta: ModelMeta,
  materials: Materials,
): Promise<Workbench> {
  const { registry, profile } = party;
  const { budget } = terms;
  const model = new Model(meta, registry);
  checkOwnFreezing(party.policy, terms.job, model);
  checkSize(party.policy, model.tensors);
  const { validation } = materials;
  const data = profile ? timedData(materials.data, profile) : materials.data;
  const runtime = materials.runtime.scope(profile);
  try {
    const trainer = await openOwnTrainer(party, terms, { meta, model, data, validation, runtime });
    if (trainer.plannedCost) budget?.announce(trainer.plannedCost);
    return {
      model,
      rows: budget?.protection.count ?? data.rows,
      trainer,
      validation: validation && { data: validation, evaluator: new Evaluator({ meta, model, runtime, registry }) },
      close: () => trainer.close().finally(() => runtime.close()),
    };
  } catch (error) {
    await runtime.close();
    throw error;
  }
}

/** The job's trainer with what is the party's own: its workers, its dump and its profile. */
async function openOwnTrainer(
  { name: party, options, policy, registry, workers: contacts, profile, log }: Party,
  { job, source, run, part, budget }: Terms,
  { meta, ...parts }: Omit<Materials, 'close'> & { readonly meta: ModelMeta; readonly model: Model },
): Promise<LocalTrainer> {
  const workers = new Crew({ contacts, party, meta, folder: run.path, timeout: options.workerTimeout, log });
  const folder = join(part ? join(part.whole.run.path, configurationFolder(part.number)) : run.path, DUMP_FOLDER);
  const shares = part?.whole.configurations?.length ?? 1;
  const trainer = await openTrainer({
    ...parts,
    job,
    registry,
    party,
    log,
    profile,
    workers,
    protection: budget?.protection,
    openDump: (model) =>
      openDump({ ...parts, model, job, party, policy, folder, shares, ids: () => source.ids(), log }),
  });
  workers.warnIfIdle();
  return trainer;
}
