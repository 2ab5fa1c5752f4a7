// Column names go to the server and are not trained on, so a row of data must not pass for them.
import { keyOf } from '../names.js';
import { MISSING } from './column-reader.js';
import { isBlank, type Grid, type Row } from './grid.js';
import { conventionOf, readingsOf } from './numbers.js';
import type { SampledRow } from './sampled-rows.js';

/** How the cells of a row compare with those below them. */
interface HeaderEvidence {
  /** Words above numbers, which are names for sure. */
  readonly headings: number;
  /** Other cells that are unlike their column: a year above prices, or a new word above a few that repeat. */
  readonly unlike: number;
  /** Numbers, whether or not they are like those below. */
  readonly numbers: number;
  /** Numbers of the size of those below. */
  readonly likeNumbers: number;
  /** Words that their column has again. */
  readonly likeWords: number;
}

/** Headings show within this many rows. Without any, more is read, since a value may be rare. */
const FIRST_ROWS = 20;
const MOST_CELLS = 200_000;

/** Whether a row may be one of data. One name may chance to be a value too, as "y" is among y and n. */
export function resemblesData({ headings, unlike, likeNumbers, likeWords }: HeaderEvidence): boolean {
  const like = likeNumbers + likeWords;
  if (headings > 0) return likeWords > 0 && likeNumbers > 0 && like > 2 * headings + unlike;
  return like > 1 ? likeWords > 0 || like > unlike : likeNumbers > unlike;
}

export async function headerEvidence(
  grid: Grid,
  top: SampledRow,
  missing: readonly string[] = [],
): Promise<HeaderEvidence> {
  const empty = new Set([...MISSING, ...missing.map(keyOf)]);
  const columns = top.cells.map((text, cell) => new ColumnBelow(text, cell, empty)).filter(({ isEmpty }) => !isEmpty);
  let rows = 0;
  await grid.scan((row) => {
    // Files that were joined repeat their header.
    if (row.line <= top.line || isBlank(row) || top.cells.every((text, cell) => text === row.text(cell))) return true;
    for (const column of columns) column.see(row);
    if (++rows !== FIRST_ROWS) return rows * top.cells.length < MOST_CELLS;
    return columns.filter((column) => column.isHeading).length <= columns.length / 3;
  });
  const count = (among: readonly ColumnBelow[], test: (column: ColumnBelow) => boolean) => among.filter(test).length;
  const numbers = columns.filter(({ value }) => !Number.isNaN(value));
  const words = columns.filter(({ value }) => Number.isNaN(value));
  // pandas numbers the columns that have no names. A row of ratings may count up too, but then its values recur.
  const numbered =
    numbers.length > 1 &&
    numbers.every(({ value, cell }) => value - cell === numbers[0]!.value - numbers[0]!.cell) &&
    [0, 1].includes(numbers[0]!.value) &&
    !columns.every(({ recurs }) => recurs);
  const likeNumbers = numbered ? 0 : count(numbers, ({ fits }) => fits);
  return {
    headings: count(words, ({ isHeading }) => isHeading),
    unlike: numbers.length - likeNumbers + count(words, ({ isNewWord }) => isNewWord),
    numbers: numbered ? 0 : numbers.length,
    likeNumbers,
    likeWords: count(words, ({ recurs }) => recurs),
  };
}

function numberIn(key: string): number {
  const readings = readingsOf(key);
  return readings[conventionOf(readings) ?? 'point'];
}

/** One cell of the row in question, and what has been seen below it. */
class ColumnBelow {
  readonly value: number;
  readonly isEmpty: boolean;
  recurs = false;
  readonly #key: string;
  readonly #words = new Set<string>();
  #texts = 0;
  #numbers = 0;
  #least = Infinity;
  #most = -Infinity;

  constructor(
    text: string,
    readonly cell: number,
    private readonly empty: ReadonlySet<string>,
  ) {
    this.#key = keyOf(text);
    this.isEmpty = empty.has(this.#key);
    this.value = numberIn(this.#key);
  }

  see(row: Row): void {
    const key = keyOf(row.text(this.cell));
    if (this.empty.has(key)) return;
    if (key === this.#key) this.recurs = true;
    const value = numberIn(key);
    if (Number.isNaN(value)) {
      this.#texts++;
      this.#words.add(key);
    } else {
      this.#numbers++;
      [this.#least, this.#most] = [Math.min(this.#least, value), Math.max(this.#most, value)];
    }
  }

  /** A cell such as `<0.01` is no number, and no name either. */
  get isHeading(): boolean {
    return Number.isNaN(this.value) && !this.recurs && this.#numbers > this.#texts && /\p{L}/u.test(this.#key);
  }

  get isNewWord(): boolean {
    return !this.recurs && this.#texts >= this.#numbers && 2 * this.#words.size <= this.#texts;
  }

  get fits(): boolean {
    const span = this.#most - this.#least;
    return this.recurs || (this.value >= this.#least - span && this.value <= this.#most + span);
  }
}
