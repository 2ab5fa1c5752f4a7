import type { People, Tally } from '../census.js';
import { positionsByKey } from '../names.js';
import type { Word } from './column-reader.js';

/** The distinct values of a text column. Several spellings can be one value. */
export class Vocabulary {
  /** Each word's key, by the word's position. */
  readonly keys: readonly string[];
  /** Rows by value, in each value's most common spelling. */
  readonly tally: Tally;
  /** The keys of the tally's values. */
  readonly #values: readonly string[];

  /** `codes` holds a position in `words` for each row, or NaN. `spell` may respell a word before `key` is taken. */
  constructor(
    words: readonly Pick<Word, 'text'>[],
    codes: Float64Array,
    { key, spell = (text) => text }: { key: (text: string) => string; spell?: (text: string) => string },
  ) {
    const spellings = words.map(({ text }) => spell(text).normalize());
    this.keys = spellings.map(key);
    const rows = new Uint32Array(words.length);
    for (const code of codes) if (code >= 0) rows[code]!++;
    const values = new Map<string, { spelling: string; rows: number }>();
    for (const code of [...words.keys()].sort((a, b) => rows[b]! - rows[a]!)) {
      const value = values.get(this.keys[code]!);
      if (value) value.rows += rows[code]!;
      else if (rows[code]! > 0) values.set(this.keys[code]!, { spelling: spellings[code]!, rows: rows[code]! });
    }
    this.#values = [...values.keys()];
    this.tally = new Map([...values.values()].map((value) => [value.spelling, value.rows]));
  }

  /** Like `tally`, but of these people. `codeOf` gives a row's position in the words, or NaN. */
  tallyOver(people: People, codeOf: (row: number) => number): Tally {
    const valueOfWord = this.positionsIn(positionsByKey(this.#values, (key) => key));
    return people.tally([...this.tally.keys()], (row) => valueOfWord[codeOf(row)] ?? -1);
  }

  /** For each word, its position in a list with these keys, or -1. */
  positionsIn(positions: ReadonlyMap<string, number>): Int32Array {
    return Int32Array.from(this.keys, (key) => positions.get(key) ?? -1);
  }
}
