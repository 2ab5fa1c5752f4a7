import { join } from 'node:path';
import { checkSize } from '#client';
import { configurationFolder, ModelHasher, type DataSchema, type ModelMeta } from '#core';
import type { Dataset } from '#data';
import { Runtime } from '#engine';
import { Evaluator, Model, openTrainer, timedData, type LocalTrainer } from '#trainers';
import { WorkerPool } from '../pipeline/worker-pool.js';
import type { AcceptedJob, AcceptedRun } from './accepted-job.js';
import { DUMP_FOLDER, openDump } from './dump-folder.js';
import type { NetParty } from './net-party.js';
import { openValidation } from './open-data.js';
import { checkOwnFreezing } from './policy.js';

/** The encoded data and the runtime, once the schema is fixed. Several trainers can share them. */
export interface EncodedData {
  readonly data: Dataset;
  readonly validation: Dataset | undefined;
  readonly runtime: Runtime;
  close(): Promise<void>;
}

/** One net and its trainer. */
export interface TrainerContext {
  readonly model: Model;
  /** What the party weighs by. Where privacy protects people it counts those, since their rows would show. */
  readonly rows: number;
  readonly trainer: LocalTrainer;
  readonly hasher: ModelHasher;
  readonly validation: { readonly data: Dataset; readonly evaluator: Evaluator } | undefined;
  close(): Promise<void>;
}

/** The party's own view of the model. All but the schema comes from the job that its policy has passed. */
export function ownMeta({ job, offer }: AcceptedRun, schema: DataSchema): ModelMeta {
  const { nn_define: nnDefine, loss, optimizer, trainer, dataset } = job;
  return { nnDefine, loss, optimizer, trainer, dataset, schema, plugins: offer.plugins };
}

export async function encodeData(
  party: NetParty,
  { job, source, ownRows }: AcceptedJob,
  schema: DataSchema,
): Promise<EncodedData> {
  const data = await source.encode(schema);
  const validation =
    ownRows === source ? data : await (ownRows ?? (await openValidation(party, job, schema)))?.encode(schema);
  const runtime = await Runtime.open(party.options);
  return { data, validation, runtime, close: () => runtime.close() };
}

export async function openTrainerContext(
  party: NetParty,
  accepted: AcceptedJob,
  meta: ModelMeta,
  encoded: EncodedData,
): Promise<TrainerContext> {
  const { registry, profile } = party;
  const { budget } = accepted;
  const model = new Model(meta, registry);
  checkOwnFreezing(party.policy, accepted.job, model);
  checkSize(party.policy, model.tensors);
  const { validation } = encoded;
  const data = profile ? timedData(encoded.data, profile) : encoded.data;
  const runtime = encoded.runtime.scope(profile);
  try {
    const trainer = await openOwnTrainer(party, accepted, { meta, model, data, validation, runtime });
    if (trainer.plannedCost) budget?.announce(trainer.plannedCost);
    return {
      model,
      rows: budget?.protection.count ?? data.rows,
      trainer,
      hasher: new ModelHasher(),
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
  { name: party, options, policy, registry, workers: contacts, profile, log }: NetParty,
  { job, source, run, store, part, budget }: AcceptedJob,
  { meta, ...parts }: Omit<EncodedData, 'close'> & { readonly meta: ModelMeta; readonly model: Model },
): Promise<LocalTrainer> {
  const workers = new WorkerPool({ contacts, party, meta, folder: store.path, timeout: options.workerTimeout, log });
  const folder = join(part ? join(run.path, configurationFolder(part.number)) : run.path, DUMP_FOLDER);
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
