import { TOTALS, type TensorSpec } from '#core';
import type { Dispatcher, Question } from '../coordination/dispatcher.js';
import { weightedSum } from '../updates/sums.js';

/** Asks each party for `length` numbers and adds them up. Undefined if nobody answered. */
export function askForSum(
  dispatcher: Dispatcher,
  question: Question,
  length: number,
): Promise<Float64Array | undefined> {
  const spec: TensorSpec = { name: TOTALS, dtype: 'float64', shape: [length] };
  return dispatcher.ask({ ...question, expects: [spec] }, async (answers) => {
    const terms = [...answers.values()].map(({ upload }) => ({ factor: 1, read: upload.read.bind(upload) }));
    return terms.length > 0 ? ((await weightedSum(spec, terms)).data as Float64Array) : undefined;
  });
}
