import { canonicalJson, EntenteError, sizeOf, type DataSchema, type ModelMeta } from '#core';
import {
  Evaluator,
  Model,
  openSteeredTrainer,
  Runtime,
  warnOfOddColumns,
  type Dataset,
  type SteeredTrainer,
} from '#trainers';
import { checkSize } from '../policy.js';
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
  readonly rows: number;
  readonly trainer: SteeredTrainer;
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

export async function openMaterials(party: Party, { job, source }: Terms, schema: DataSchema): Promise<Materials> {
  // Under privacy, columns that are not standardised have no agreed mean to compare with.
  if (!job.privacy || schema.standardised) await warnOfOddColumns(source, schema, party.log);
  const data = await source.encode(schema);
  const validation = await (await openValidation(party, job, schema))?.encode(schema);
  const runtime = await Runtime.open(party.options);
  return { data, validation, runtime, close: () => runtime.close() };
}

/** Without `shared` materials it opens its own, and closes them with itself. */
export async function openWorkbench(
  party: Party,
  terms: Terms,
  meta: ModelMeta,
  shared?: Materials,
): Promise<Workbench> {
  const { registry, log } = party;
  const { job, budget } = terms;
  const model = new Model(meta, registry);
  checkSize(
    party.policy,
    model.tensors.reduce((values, { shape }) => values + sizeOf(shape), 0),
  );
  const materials = shared ?? (await openMaterials(party, terms, meta.schema));
  const { data, validation } = materials;
  const runtime = shared ? shared.runtime.scope() : materials.runtime;
  try {
    const trainer = await openSteeredTrainer({
      job,
      model,
      data,
      validation,
      runtime,
      registry,
      party: party.name,
      log,
    });
    if (trainer.plannedCost) budget?.announce(trainer.plannedCost, data.rows);
    return {
      model,
      rows: data.rows,
      trainer,
      validation: validation && { data: validation, evaluator: new Evaluator({ meta, model, runtime, registry }) },
      close: () => trainer.close().finally(() => runtime.close()),
    };
  } catch (error) {
    await runtime.close();
    throw error;
  }
}
