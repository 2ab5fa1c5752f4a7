import { floatsOf, floatTensor, zeros, type ExtraData, type Tensor, type Tensors, type TensorSpec } from '#core';
import type { ExtraSpec, TrainRequest } from '../training/plugin.js';

/** The names by which the server knows a shared mean among a trainer's extras, and answers. */
export const SHARED = {
  /** Before each tensor's name. Upward it is the change in share x tensor, downward the mean. */
  prefix: 'shared/',
  /** Upward: the change in the party's share, and 1 if it has lost what it once added. */
  tally: 'shared tally',
  /** Downward: whether the mean holds this party's tensors. */
  included: 'shared included',
} as const;

/**
 * Float32 tensors that each party keeps, and whose mean over all parties the server keeps, beside any strategy that
 * works on sums. A party that sits a round out stays in the mean with its last tensors. Only sums of changes reach the
 * server, so it works under secure aggregation.
 */
export class SharedMean {
  /** Return these from the plugin's `extras`. */
  readonly extras: readonly ExtraSpec[];

  constructor(private readonly specs: readonly Pick<TensorSpec, 'name' | 'shape'>[]) {
    this.extras = [
      ...specs.map(({ name, shape }): ExtraSpec => ({
        name: SHARED.prefix + name,
        dtype: 'float32',
        shape,
        mode: 'sum',
      })),
      { name: SHARED.tally, dtype: 'float64', shape: [2], mode: 'sum' },
    ];
  }

  /** This party's tensors and the mean of everyone's, as the round begins. Both start at zero. */
  read(round: TrainRequest): { own: Tensors; mean: Tensors } {
    return { own: this.#unpack(this.#added(round)?.tensors), mean: this.#unpack(round.received.tensors) };
  }

  /** Replaces this party's tensors. What it returns belongs in the round's result. */
  write(round: TrainRequest, next: Tensors): { extras: Tensors; state: ExtraData } {
    const added = this.#added(round);
    const before = { tensors: this.#unpack(added?.tensors), share: added?.share ?? 0 };
    const extras = new Map<string, Tensor>();
    const kept = new Map<string, Tensor>();
    for (const { name, shape } of this.specs) {
      const [now, then] = [floatsOf(next, name), floatsOf(before.tensors, name)];
      const change = new Float32Array(now.length);
      for (let i = 0; i < change.length; i++) change[i] = round.share * now[i]! - before.share * then[i]!;
      extras.set(SHARED.prefix + name, floatTensor(change, shape));
      kept.set(SHARED.prefix + name, floatTensor(now, shape));
    }
    const lost = isIncluded(round) && !added;
    const tally = Float64Array.of(round.share - before.share, Number(lost));
    extras.set(SHARED.tally, { dtype: 'float64', shape: [2], data: tally });
    return { extras, state: { tensors: kept, values: { [SHARED.tally]: round.share } } };
  }

  /** What the server's mean holds of this party. A state that the mean does not hold, as after a warm start, is void. */
  #added(round: TrainRequest): { tensors: Tensors; share: number } | undefined {
    const { tensors, values } = round.state;
    const share = values[SHARED.tally];
    const whole = typeof share === 'number' && this.specs.every(({ name }) => tensors.has(SHARED.prefix + name));
    return whole && isIncluded(round) ? { tensors, share } : undefined;
  }

  #unpack(tensors: Tensors | undefined): Tensors {
    return new Map(
      this.specs.map(({ name, shape }) => [name, tensors?.get(SHARED.prefix + name) ?? zeros('float32', shape)]),
    );
  }
}

function isIncluded({ received }: TrainRequest): boolean {
  return received.values[SHARED.included] === true;
}
