import { EntenteError, floatsOf, isFiniteTensor, quote, zeros, type Measures, type Tensor, type Tensors } from '#core';
import { tensorSegment, totalsSegment, type Segment } from '#protocol';
import { storeQuotients, type Sum } from '#server';
import type { SingleUpdate } from '../../strategies/strategy.js';
import { MOST_ROWS, type RoundResult } from './round-updates.js';
import type { UpdateLayout } from './update-layout.js';

/** An update as a masked vector: the rows, then rows x the loss and each measure, the weights and the summed extras. */
export function updateSegments({ weights, extras }: UpdateLayout, measureNames: readonly string[]): Segment[] {
  return [totalsSegment(2 + measureNames.length), ...weights.map(tensorSegment), ...extras.summed.map(tensorSegment)];
}

/** One round's updates under secure aggregation, where only their sum is known. */
export class SummedUpdates implements RoundResult {
  readonly parties: readonly string[];
  readonly rows: number;
  readonly share: number;
  readonly loss: number;
  readonly measures: Measures;
  readonly #sums: ReadonlyMap<string, Float64Array>;

  constructor(
    { contributors, measureNames, sums: [totals, ...tensors] }: Sum,
    private readonly layout: UpdateLayout,
    private readonly round: { readonly base: Tensors; readonly weighted: boolean },
  ) {
    const [rows = NaN, loss = NaN, ...measures] = totals!;
    this.parties = [...contributors.keys()];
    checkRowsOfSum(rows, contributors.size);
    this.rows = rows;
    this.share = round.weighted ? rows : contributors.size;
    this.loss = loss / rows;
    this.measures = Object.fromEntries(measureNames.map((name, i) => [name, measures[i]! / rows]));
    this.#sums = new Map([...layout.weights, ...layout.extras.summed].map(({ name }, i) => [name, tensors[i]!]));
  }

  mean(name: string): Promise<Tensor> {
    const spec = this.layout.weight(name);
    const [sums, mean] = [this.#sums.get(name)!, zeros(spec.dtype, spec.shape)];
    if (spec.role === 'parameter') {
      // Parameters travel as changes, which leaves the ring's range to what is new.
      const base = floatsOf(this.round.base, name);
      for (let i = 0; i < base.length; i++) mean.data[i] = base[i]! + sums[i]! / this.share;
    } else storeQuotients(mean, 0, sums.slice(), this.share);
    return isFiniteTensor(mean) ? Promise.resolve(mean) : Promise.reject(unsound());
  }

  sum(name: string): Promise<Tensor<'float64'>> {
    const { shape } = this.layout.summedExtra(name);
    return Promise.resolve({ dtype: 'float64', shape, data: this.#sums.get(name)! });
  }

  singles(): readonly SingleUpdate[] {
    throw new EntenteError('plugin', `The strategy reads single updates. Add ${quote('single-updates')} to its needs.`);
  }
}

/** A mask that does not cancel leaves a random number, which is a possible count about once in 2^200 times. */
export function checkRowsOfSum(rows: number, parties: number): void {
  if (!Number.isInteger(rows) || rows < parties || rows > MOST_ROWS * parties) throw unsound();
}

function unsound(): EntenteError {
  return new EntenteError(
    'protocol',
    "The sum of the masked updates is not sound, so a party sent a wrong mask, share or value. It was not used. Run the same command again; if it recurs, check the parties' installations.",
  );
}
