import { EntenteError, quote, type Measures, type Tensor, type TensorSpec } from '#core';
import type { SingleUpdate, Updates } from '../strategies/strategy.js';
import { weightedSum } from './sums.js';
import type { UpdateLayout } from './update-layout.js';

/** One round's checked updates, as a strategy sees them. */
export class RoundUpdates implements Updates {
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
    return total(this.#updates, ({ loss, rows }) => loss * (rows / this.rows));
  }

  /** Each of the trainer's own measures, by rows, over the parties that gave it. */
  get measures(): Measures {
    const names = new Set(this.#updates.flatMap(({ measures }) => Object.keys(measures)));
    return Object.fromEntries(
      [...names].sort().map((name) => {
        const givers = this.#updates.filter(({ measures }) => Object.hasOwn(measures, name));
        const rows = total(givers, (giver) => giver.rows);
        return [name, total(givers, (giver) => giver.measures[name]! * (giver.rows / rows))];
      }),
    );
  }

  async mean(name: string): Promise<Tensor> {
    const terms = this.#updates.map((update) => ({ ...update, factor: update.share }));
    return weightedSum(find(this.#layout.weights, name, 'a weight that the parties send'), terms, this.share);
  }

  async sum(name: string): Promise<Tensor<'float64'>> {
    const spec = find(this.#layout.extras.summed, name, 'an extra tensor that the trainer declares as a sum');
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

function total(updates: readonly SingleUpdate[], value: (update: SingleUpdate) => number): number {
  return updates.reduce((sum, update) => sum + value(update), 0);
}

function find(specs: readonly TensorSpec[], name: string, what: string): TensorSpec {
  const spec = specs.find((candidate) => candidate.name === name);
  if (spec) return spec;
  throw new EntenteError('plugin', `The strategy asks for ${quote(name)}, which is not ${what}. Check the name.`);
}
