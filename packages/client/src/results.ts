import type { ExtraData, Measures, ModelMeta, Tensors } from '#core';
import { TOTALS, totalsSegment, type secure, type wire } from '#protocol';
import { secretFactors } from '#workflows';
import type { Contribution } from './secure/contribution.js';

/** A task with all its tensors. */
export interface Work {
  readonly stage: NonNullable<wire.Task['stage']>;
  readonly masking: secure.Masking | undefined;
  readonly meta: ModelMeta | undefined;
  readonly configuration: number | undefined;
  readonly weights: Tensors;
  /** Empty unless models hop. */
  readonly optimizerState: Tensors;
  readonly extra: ExtraData;
}

/** What goes back to the server. */
export interface Reply {
  readonly tensors?: Tensors;
  readonly details?: wire.Result['details'];
  readonly ownMeasures?: Measures;
  readonly seconds?: number;
}

/** What a party has computed from its rows. It leaves in one of two forms. */
export interface Finding {
  /** What it says of this party alone. */
  readonly own: Measures;
  plain(): Reply;
  masked(): Contribution;
}

/** A list of numbers for the server to add up. */
export function totalsFinding(
  data: Float64Array,
  { sum, given, own = {} }: { sum: string; given: () => string; own?: Measures },
): Finding {
  return {
    own,
    plain: () => ({ tensors: new Map([[TOTALS, { dtype: 'float64', shape: [data.length], data }]]) }),
    masked: () => ({
      sum,
      given: given(),
      measureNames: [],
      savedState: false,
      terms: () => [{ ...totalsSegment(data.length), values: data, factor: 1 }],
    }),
  };
}

/** Pairs of a count and a sum, of which the server needs only the ratios. A retake gives each pair a secret weight. */
export function averagesFinding(data: Float64Array, place: Parameters<typeof totalsFinding>[1]): Finding {
  const finding = totalsFinding(data, place);
  const blinded = (): Promise<Finding> => {
    const factors = secretFactors(data.length / 2);
    const weighted = data.map((value, i) => value * (1 + factors[i >> 1]! / 2));
    return Promise.resolve(averagesFinding(weighted, place));
  };
  return { ...finding, masked: () => ({ ...finding.masked(), blinded }) };
}
