import { decisionFacts, describeDecision } from '#core';
import type { ModelChoice } from '#trainers';
import type { Context } from '../context.js';
import type { DataFormatFlags, RuntimeFlags } from '../declare/flags.js';
import { aligned, rounded, sections } from '../layout.js';
import { loadModel } from '../load-model.js';

interface Options extends ModelChoice, RuntimeFlags, DataFormatFlags {
  readonly data: string;
  readonly json?: boolean;
}

/** `entente evaluate`. */
export async function run([path = '']: readonly string[], options: Options, context: Context): Promise<void> {
  const model = await loadModel(path, options, context);
  const measures = await model.evaluate(options.data, { format: options.dataFormat }).finally(() => model.close());
  const { schema } = model.checkpoint.meta;
  const { task } = schema;
  if (task === 'binary' && !('auc' in measures)) context.log.warn('There is no auc or ks: all rows have one class.');
  if (task === 'regression' && !('r2' in measures)) context.log.warn('There is no r2: the label never varies.');
  const rows = Object.entries(measures).map(([name, value]) => [name, rounded(value)]);
  const decision = decisionFacts(schema, model.checkpoint.threshold);
  const about = describeDecision(decision);
  context.print(
    options.json
      ? JSON.stringify({ ...measures, ...decision })
      : sections(aligned(rows), about !== undefined && `With the ${about}.`),
  );
}
