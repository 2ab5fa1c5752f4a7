import { EntenteError, modelTitle } from '#core';
import { predictionsAsCsv, TrainedModel } from '#trainers';
import type { Context } from '../context.js';
import type { OutputFlags } from '../declare/output-flags.js';
import type { RuntimeFlags, FormatFlags } from '../declare/flags.js';
import { prepareOutput, writeOutput } from './output.js';

interface Options extends RuntimeFlags, FormatFlags, OutputFlags {
  readonly data: string;
  readonly best?: boolean;
  readonly ema?: boolean;
  readonly keep?: readonly string[];
}

/** `entente predict`. */
export async function run([path = '']: readonly string[], options: Options, context: Context): Promise<void> {
  const { data, out, format, keep = [] } = options;
  if (out !== undefined && /\.(xlsx?|parquet|jsonl?|tsv|gz)$/i.test(out)) {
    throw new EntenteError('usage', `Predictions are written as CSV, which ${out} would hide. End --out in .csv.`);
  }
  const model = await TrainedModel.load(path, { ...options, ...context });
  try {
    await prepareOutput(options, [data, model.path]);
    await writeOutput(options, predictionsAsCsv(model.predict(data, { format, keep }), keep));
  } finally {
    await model.close();
  }
  if (out !== undefined) context.log.info(`Wrote the predictions of ${modelTitle(model.checkpoint)} to ${out}.`);
}
