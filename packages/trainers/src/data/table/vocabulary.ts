import type { Tally } from '../disclosure.js';
import type { Word } from './column-reader.js';

/** The distinct values of a text column. Several spellings can be one value. */
export class Vocabulary {
  /** Each word's key, by the word's position. */
  readonly keys: readonly string[];
  /** Rows by value, in each value's most common spelling. */
  readonly tally: Tally;

  /** `codes` holds a position in `words` for each row, or NaN. `spell` may respell a word before `key` is taken. */
  constructor(
    words: readonly Word[],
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
    this.tally = new Map([...values.values()].map((value) => [value.spelling, value.rows]));
  }

  /** For each word, its position in a list with these keys, or -1. */
  positionsIn(positions: ReadonlyMap<string, number>): Int32Array {
    return Int32Array.from(this.keys, (key) => positions.get(key) ?? -1);
  }
}
