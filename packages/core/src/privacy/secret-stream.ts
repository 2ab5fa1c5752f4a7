import { createCipheriv, hkdfSync, type Cipher } from 'node:crypto';

export const PRIVACY_KEY_BYTES = 32;

const ZEROS = new Uint8Array(2 ** 16);

/** Random numbers that only the holder of a key can foresee or repeat: the key stream of AES-256 in counter mode. */
export class SecretStream {
  readonly #cipher: Cipher;
  #block: DataView = new DataView(new ArrayBuffer(0));
  #used = 0;

  /** Streams for different uses of one key are independent. */
  constructor(key: Uint8Array, use: string) {
    const own = hkdfSync('sha256', key, '', `entente privacy ${use}`, PRIVACY_KEY_BYTES);
    this.#cipher = createCipheriv('aes-256-ctr', new Uint8Array(own), new Uint8Array(16));
  }

  uint32(): number {
    if (this.#used === this.#block.byteLength) {
      const bytes = this.#cipher.update(ZEROS);
      this.#block = new DataView(bytes.buffer, bytes.byteOffset, bytes.length);
      this.#used = 0;
    }
    this.#used += 4;
    return this.#block.getUint32(this.#used - 4, true);
  }

  /** Poisson sampling: each position below `rows`, independently, with probability `rate`. In rising order. */
  sample(rows: number, rate: number): Uint32Array {
    // Drawing the gaps takes time for the rows that are taken, not for all of them.
    const gap = (): number => Math.floor(Math.log(this.#fraction()) / Math.log1p(-rate));
    const taken: number[] = [];
    for (let row = gap(); row < rows; row += 1 + gap()) taken.push(row);
    return Uint32Array.from(taken);
  }

  /**
   * Adds Gaussian noise (Box and Muller). Each sum is made in float64 and then rounded, so the gaps between the values
   * that the sampler can give are far finer than the result, and its last bits do not show what was there before.
   */
  addNoise(values: Float32Array, deviation: number): void {
    for (let i = 0; i < values.length; i += 2) {
      const radius = deviation * Math.sqrt(-2 * Math.log(this.#fraction()));
      const angle = 2 * Math.PI * this.#fraction();
      values[i]! += radius * Math.cos(angle);
      if (i + 1 < values.length) values[i + 1]! += radius * Math.sin(angle);
    }
  }

  /** Above 0 and at most 1, in 53 bits. */
  #fraction(): number {
    return ((this.uint32() >>> 5) * 2 ** 26 + (this.uint32() >>> 6) + 1) / 2 ** 53;
  }
}
