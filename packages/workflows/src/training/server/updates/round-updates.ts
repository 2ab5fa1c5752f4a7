import { EntenteError, type Measures, type Tensor } from '#core';
import { weightedSum } from '#server';
import type { SingleUpdate, Updates } from '../../strategies/strategy.js';
import type { UpdateLayout } from './update-layout.js';

/** No party has more. */
export const MOST_ROWS = 1e12;

/** What a strategy sees of a round, and what the history takes from it. */
export interface RoundResult extends Updates {
  readonly loss: number;
  readonly measures: Measures;
}

/** One round's updates as they came, each checked. */
export class RoundUpdates implements RoundResult {
  readonly parties: readonly string[];
  readonly rows: number;
  readonly share: number;
  readonly #updates: readonly SingleUpdate[];
  readonly #layout: UpdateLayout;
  readonly #singlesAllowed: boolean;

  /** `updates` are in name order, and their `read` gives views. */
  constructor(updates: readonly SingleUpdate[], layout: UpdateLayout, singlesAllowed: boolean) {
    this.#updates = updates;
    this.#layout = layout;
    this.#singlesAllowed = singlesAllowed;
    this.parties = updates.map(({ party }) => party);
    this.rows = total(updates, ({ rows }) => rows);
    this.share = total(updates, ({ share }) => share);
  }

  /** Over all rows, whatever the shares. */
  get loss(): number {
    return meanOverRows(this.#updates, ({ loss }) => loss);
  }

  get measures(): Measures {
    return measuresOverRows(this.#updates);
  }

  async mean(name: string): Promise<Tensor> {
    const terms = this.#updates.map((update) => ({ ...update, factor: update.share }));
    return weightedSum(this.#layout.weight(name), terms, this.share);
  }

  async sum(name: string): Promise<Tensor<'float64'>> {
    const spec = this.#layout.summedExtra(name);
    const terms = this.#updates.map((update) => ({ ...update, factor: 1 }));
    return (await weightedSum({ ...spec, dtype: 'float64' }, terms)) as Tensor<'float64'>;
  }

  singles(): readonly SingleUpdate[] {
    if (!this.#singlesAllowed) {
      throw new EntenteError('plugin', "The strategy reads single updates. Add 'single-updates' to its needs.");
    }
    return this.#updates.map((update) => ({
      ...update,
      read: (name, from, to) => {
        const view = update.read(name, from, to);
        return { ...view, data: view.data.slice() } as Tensor;
      },
    }));
  }
}

type Counted = Pick<SingleUpdate, 'rows'>;

export function meanOverRows<T extends Counted>(updates: readonly T[], value: (update: T) => number): number {
  const rows = total(updates, (update) => update.rows);
  return total(updates, (update) => value(update) * (update.rows / rows));
}

/** Each of the trainer's own measures, by rows, over the parties that gave it. */
export function measuresOverRows(updates: readonly (Counted & Pick<SingleUpdate, 'measures'>)[]): Measures {
  const names = new Set(updates.flatMap(({ measures }) => Object.keys(measures)));
  return Object.fromEntries(
    [...names].sort().map((name) => {
      const givers = updates.filter(({ measures }) => Object.hasOwn(measures, name));
      return [name, meanOverRows(givers, ({ measures }) => measures[name]!)];
    }),
  );
}

function total<T>(updates: readonly T[], value: (update: T) => number): number {
  return updates.reduce((sum, update) => sum + value(update), 0);
}
