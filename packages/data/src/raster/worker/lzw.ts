const [CLEAR, END, FIRST_FREE, TABLE_SIZE] = [256, 257, 258, 4096];
const [FEWEST_BITS, MOST_BITS] = [9, 12];
const PIECE_BYTES = 2 ** 18;

/**
 * TIFF's LZW, piece by piece. Each piece that it yields is the caller's to keep. geotiff's decoder holds a whole
 * block in a list of numbers, which is slow and fails on a large strip.
 */
export function* decodeLzw(input: Iterable<Uint8Array>): Generator<Uint8Array> {
  const decoder = new Decoder();
  for (const bytes of input) {
    for (let at = 0; at < bytes.length && !decoder.ended;) {
      at = decoder.fill(bytes, at);
      yield decoder.drain();
    }
  }
}

class Decoder {
  ended = false;
  readonly #prefixes = new Uint16Array(TABLE_SIZE);
  readonly #lasts = new Uint8Array(TABLE_SIZE).map((_, code) => code);
  readonly #firsts = this.#lasts.slice();
  readonly #lengths = new Uint16Array(TABLE_SIZE).fill(1);
  readonly #output = new Uint8Array(PIECE_BYTES + TABLE_SIZE);
  #filled = 0;
  #free = FIRST_FREE;
  #width = FEWEST_BITS;
  #previous = -1;
  #bits = 0;
  #bitCount = 0;

  /** Decodes from `start` until the output is full, and returns how far it came. */
  fill(bytes: Uint8Array, start: number): number {
    let at = start;
    while (at < bytes.length && this.#filled < PIECE_BYTES && !this.ended) {
      this.#bits = (this.#bits << 8) | bytes[at++]!;
      this.#bitCount += 8;
      if (this.#bitCount < this.#width) continue;
      this.#bitCount -= this.#width;
      this.#take((this.#bits >>> this.#bitCount) & ((1 << this.#width) - 1));
    }
    return at;
  }

  drain(): Uint8Array {
    const piece = this.#output.slice(0, this.#filled);
    this.#filled = 0;
    return piece;
  }

  #take(code: number): void {
    if (code === CLEAR || code === END) {
      this.ended = code === END;
      this.#free = FIRST_FREE;
      this.#width = FEWEST_BITS;
      this.#previous = -1;
      return;
    }
    const [previous, free] = [this.#previous, this.#free];
    if (code > free || (code === free && previous < 0)) throw new Error('an LZW code is not in its table');
    if (previous >= 0 && free < TABLE_SIZE) {
      this.#prefixes[free] = previous;
      this.#firsts[free] = this.#firsts[previous]!;
      this.#lasts[free] = this.#firsts[code]!;
      this.#lengths[free] = this.#lengths[previous]! + 1;
      // TIFF widens its codes one entry early.
      if (++this.#free === (1 << this.#width) - 1 && this.#width < MOST_BITS) this.#width++;
    }
    const start = this.#filled;
    this.#filled += this.#lengths[code]!;
    for (let at = this.#filled - 1, link = code; at >= start; at--, link = this.#prefixes[link]!) {
      this.#output[at] = this.#lasts[link]!;
    }
    this.#previous = code;
  }
}
