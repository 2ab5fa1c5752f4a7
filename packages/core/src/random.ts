import { createHash } from 'node:crypto';

/**
 * Seeded random numbers (xoshiro128**, Blackman and Vigna), the same on every machine.
 * The server knows the seed, so nothing secret may come from here.
 */
export class Random {
  readonly #labels: readonly (string | number)[];
  readonly #state: Int32Array;

  /** Equal labels give equal numbers: `new Random(seed, party, round)`. */
  constructor(...labels: readonly (string | number)[]) {
    const digest = createHash('sha256').update(JSON.stringify(labels)).digest();
    this.#labels = labels;
    this.#state = Int32Array.from([0, 4, 8, 12], (offset) => digest.readInt32LE(offset));
  }

  /** An independent generator that does not depend on how many numbers this one has given. */
  derive(...labels: readonly (string | number)[]): Random {
    return new Random(...this.#labels, ...labels);
  }

  uint32(): number {
    const state = this.#state;
    const result = Math.imul(rotateLeft(Math.imul(state[1]!, 5), 7), 9);
    const shifted = state[1]! << 9;
    state[2]! ^= state[0]!;
    state[3]! ^= state[1]!;
    state[1]! ^= state[2]!;
    state[0]! ^= state[3]!;
    state[2]! ^= shifted;
    state[3] = rotateLeft(state[3]!, 11);
    return result >>> 0;
  }

  /** Uniform in [low, high). */
  uniform(low = 0, high = 1): number {
    return low + ((high - low) * ((this.uint32() >>> 5) * 2 ** 26 + (this.uint32() >>> 6))) / 2 ** 53;
  }

  /** A whole number from 0 to `bound` - 1. */
  below(bound: number): number {
    return Math.floor(this.uniform(0, bound));
  }

  normal(mean = 0, deviation = 1): number {
    const radius = Math.sqrt(-2 * Math.log(1 - this.uniform()));
    return mean + deviation * radius * Math.cos(2 * Math.PI * this.uniform());
  }

  /** The numbers from 0 to `length` - 1 in random order. */
  permutation(length: number): Uint32Array {
    const order = new Uint32Array(length);
    for (let i = 1; i < length; i++) {
      const j = this.below(i + 1);
      order[i] = order[j]!;
      order[j] = i;
    }
    return order;
  }
}

function rotateLeft(value: number, bits: number): number {
  return (value << bits) | (value >>> (32 - bits));
}
