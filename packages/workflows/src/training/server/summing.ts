import type { Measures, TensorSpec } from '#core';
import { TOTALS, totalsSegment } from '#protocol';
import { sumSecurely, weightedSum, type SumRequest } from '#server';
import type { RunContext } from './context.js';

export interface Totals {
  readonly sums: Float64Array;
  /** By party: what it says of itself alone, where the job asks and its policy allows. */
  readonly own: ReadonlyMap<string, Measures>;
}

/** Asks each party for `length` numbers and adds them up. Undefined if too few answered. */
export async function askForSum(
  context: RunContext,
  question: SumRequest['question'],
  { length, masked = context.plan.job.secure_aggregation }: { length: number; masked?: boolean },
): Promise<Totals | undefined> {
  if (masked) {
    const sum = await sumSecurely(context, { question, segments: () => [totalsSegment(length)] });
    return sum && { sums: sum.sums[0]!, own: ownMeasuresOf(sum.contributors) };
  }
  const spec: TensorSpec = { name: TOTALS, dtype: 'float64', shape: [length] };
  return context.dispatcher.ask({ ...question, expects: [spec] }, async (answers) => {
    if (answers.size === 0) return undefined;
    const terms = [...answers.values()].map(({ upload }) => ({ factor: 1, read: upload.read.bind(upload) }));
    return { sums: (await weightedSum(spec, terms)).data as Float64Array, own: ownMeasuresOf(answers) };
  });
}

export function ownMeasuresOf(parties: ReadonlyMap<string, { readonly ownMeasures: Measures }>): Map<string, Measures> {
  return new Map([...parties].map(([party, { ownMeasures }]) => [party, ownMeasures]));
}
