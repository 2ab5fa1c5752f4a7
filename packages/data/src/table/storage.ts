import { counted } from '#core';
import { dataError } from '../bytes.js';
import { MAX_VALUES } from '../limits.js';

const BLOCK_VALUES = 2 ** 17;
const TEXTS_PER_BLOCK = 4096;

/**
 * Rows of float64, which keeps the small differences between large values such as timestamps. It grows by blocks,
 * so that nothing is copied or held twice.
 */
export class Matrix {
  rows = 0;
  /** The block that holds the newest row. */
  last = new Float64Array(0);
  readonly #blocks: Float64Array[] = [];
  /** A block holds two to this power of rows. */
  readonly #shift: number;

  constructor(readonly width: number) {
    this.#shift = Math.max(0, Math.floor(Math.log2(BLOCK_VALUES / Math.max(1, width))));
  }

  /** Adds a row, and returns where it starts in `last`. */
  addRow(): number {
    const start = this.startOf(this.rows++);
    if (start === 0) {
      if (this.rows * this.width > MAX_VALUES) {
        throw dataError(`it has more than ${counted(MAX_VALUES, 'cell')}. Use fewer rows or columns.`);
      }
      this.#blocks.push((this.last = new Float64Array(this.width << this.#shift)));
    }
    return start;
  }

  blockOf(row: number): Float64Array {
    return this.#blocks[row >>> this.#shift]!;
  }

  /** Where a row starts in its block. */
  startOf(row: number): number {
    return (row & ((1 << this.#shift) - 1)) * this.width;
  }

  /** Calls `visit` for each row, which starts at `at` in `block`. */
  forEachRow(visit: (block: Float64Array, at: number, row: number) => void): void {
    let row = 0;
    for (const block of this.#blocks) {
      for (let at = 0; at < block.length && row < this.rows; at += this.width) visit(block, at, row++);
    }
  }

  column(slot: number): Float64Array {
    const values = new Float64Array(this.rows);
    this.forEachRow((block, at, row) => (values[row] = block[at + slot]!));
    return values;
  }

  /** The rows at these ascending positions. */
  select(positions: Uint32Array): Matrix {
    const selected = new Matrix(this.width);
    this.forEachRow((block, at, row) => {
      if (row !== positions[selected.rows]) return;
      const to = selected.addRow();
      selected.last.set(block.subarray(at, at + this.width), to);
    });
    return selected;
  }
}

export function countEmpty(values: Float64Array): number {
  return values.reduce((count, value) => count + Number(Number.isNaN(value)), 0);
}

/** One text for each row. They are packed, since a million small strings take far more room than their letters. */
export class Texts {
  readonly #packed: string[] = [];
  #open: string[] = [];

  add(text: string): void {
    if (this.#open.push(text) < TEXTS_PER_BLOCK) return;
    this.#packed.push(JSON.stringify(this.#open));
    this.#open = [];
  }

  all(): string[] {
    return this.#packed.flatMap((block) => JSON.parse(block) as string[]).concat(this.#open);
  }
}
