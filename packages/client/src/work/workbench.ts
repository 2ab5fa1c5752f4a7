import { canonicalJson, EntenteError, sizeOf, type ModelMeta } from '#core';
import { Evaluator, Model, openTrainer, Runtime, warnOfOddColumns, type Dataset } from '#trainers';
import { checkSize } from '../policy.js';
import type { Party } from './party.js';
import { openValidation, type Terms } from './terms.js';

/** The net, the encoded data and the trainer, once the schema is fixed. */
export interface Workbench {
  readonly model: Model;
  readonly rows: number;
  readonly trainer: Awaited<ReturnType<typeof openTrainer>>;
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

export async function openWorkbench(party: Party, { job, source, budget }: Terms, meta: ModelMeta): Promise<Workbench> {
  const { registry, options, log } = party;
  const { schema } = meta;
  const model = new Model(meta, registry);
  checkSize(
    party.policy,
    model.tensors.reduce((values, { shape }) => values + sizeOf(shape), 0),
  );
  // Under privacy, columns that are not standardised have no agreed mean to compare with.
  if (!job.privacy || schema.standardised) await warnOfOddColumns(source, schema, log);
  const data = await source.encode(schema);
  const validation = await (await openValidation(party, job, schema))?.encode(schema);
  const runtime = await Runtime.open(options);
  try {
    const trainer = await openTrainer({ job, model, data, validation, runtime, registry, party: party.name, log });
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
