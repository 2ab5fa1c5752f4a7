import { counted } from '#core';
import { dataError, type Chunks } from '../bytes.js';
import { MAX_CELL_BYTES, MAX_COLUMNS, MAX_ROW_BYTES } from '../limits.js';
import { tidy } from '../names.js';
import type { Row, Visit } from './grid.js';

const LF = 10;
const CR = 13;
const SPACE = 32;
const QUOTE = 34;
const COMMA = 44;
const MINUS = 45;
const POINT = 46;
const ZERO = 48;
const NINE = 57;
const NO_MARK = 0;
const INCOMPLETE = -1;
/** Up to this many digits and their power of ten are exact in a float64, so one division rounds correctly. */
const EXACT_DIGITS = 15;
const POWERS_OF_TEN = Float64Array.from({ length: EXACT_DIGITS + 1 }, (_, power) => Number(`1e${power}`));

/** In cells. A file is scanned several times to find its form, so room for the widest row would be costly. */
const FIRST_ROOM = 1024;

/**
 * Splits UTF-8 into rows as RFC 4180 does, with any line end. It is the current row too: cells are ranges of its
 * buffer, and numbers are read from there. General parsers make a string of every cell, which takes most of their time.
 */
export class CsvScanner implements Row {
  line = 1;
  length = 0;
  readonly #separator: number;
  #bytes = Buffer.alloc(2 ** 17);
  #filled = 0;
  #ended = false;
  /** Line ends inside the current row's quotes. */
  #innerLines = 0;
  #starts = new Int32Array(FIRST_ROOM);
  #ends = new Int32Array(FIRST_ROOM);
  #quoted = new Uint8Array(FIRST_ROOM);
  /** For each cell that is a bare number, its value and the decimal mark in it. */
  #values = new Float64Array(FIRST_ROOM);
  #marks = new Uint8Array(FIRST_ROOM);

  constructor(separator: string) {
    this.#separator = separator.charCodeAt(0);
  }

  async scan(chunks: Chunks, visit: Visit): Promise<void> {
    let awaited = 0;
    for await (const chunk of chunks()) {
      this.#append(chunk);
      if (this.#filled < awaited) continue;
      if (!this.#drain(visit)) return;
      if (this.#filled > MAX_ROW_BYTES) throw this.#fault('is longer than 16 MiB. Check that the file is a table.');
      // A long row is scanned from its start each time, so wait until there is twice as much of it.
      awaited = Math.min(2 * this.#filled, MAX_ROW_BYTES);
    }
    this.#ended = true;
    this.#drain(visit);
  }

  text(cell: number): string {
    if (cell >= this.length) return '';
    const text = tidy(this.#bytes.toString('utf8', this.#starts[cell], this.#ends[cell]));
    return this.#quoted[cell] ? text.replaceAll('""', '"') : text;
  }

  number(cell: number, mark: number): number {
    const own = this.#marks[cell];
    return cell < this.length && (own === NO_MARK || own === mark) ? this.#values[cell]! : NaN;
  }

  isQuoted(cell: number): boolean {
    return this.#quoted[cell] === 1;
  }

  #append(chunk: Buffer): void {
    const needed = this.#filled + chunk.length + 1;
    if (needed > this.#bytes.length) this.#bytes = Buffer.concat([this.#bytes], 2 * needed);
    this.#filled += chunk.copy(this.#bytes, this.#filled);
  }

  /** Visits the complete rows, and keeps the rest. */
  #drain(visit: Visit): boolean {
    // A line end after the data stops every loop, so that none needs a test for the end.
    this.#bytes[this.#filled] = LF;
    let at = 0;
    while (at < this.#filled) {
      const next = this.#split(at);
      if (next === INCOMPLETE) break;
      if (!visit(this)) return false;
      this.line += 1 + this.#innerLines;
      at = Math.min(next, this.#filled);
    }
    this.#bytes.copyWithin(0, at, this.#filled);
    this.#filled -= at;
    return true;
  }

  /** Finds the cells of the row that starts at `at`, and returns where the next one starts. */
  #split(rowStart: number): number {
    const bytes = this.#bytes;
    const separator = this.#separator;
    const room = this.#starts.length;
    this.#innerLines = 0;
    for (let cell = 0, at = rowStart; cell < room; cell++, at++) {
      while (bytes[at] === SPACE) at++;
      const quoted = bytes[at] === QUOTE;
      const start = quoted ? at + 1 : at;
      const afterNumber = this.#readNumber(start, cell);
      at = afterNumber;
      if (quoted) at = this.#closingQuote(at, cell);
      else for (let byte = bytes[at]; byte !== separator && byte !== LF && byte !== CR; byte = bytes[++at]);
      if (at !== afterNumber) this.#values[cell] = NaN;
      if (at - start > MAX_CELL_BYTES) throw this.#cellFault(cell, 'is longer than 1 MiB. Look for a stray quote.');
      if (at >= this.#filled && !this.#ended) return INCOMPLETE;
      this.#starts[cell] = start;
      this.#ends[cell] = at;
      this.#quoted[cell] = quoted ? 1 : 0;
      if (quoted) at = this.#afterQuote(at + 1, cell);
      if (bytes[at] === separator) continue;
      this.length = cell + 1;
      // A line feed may still follow a carriage return.
      if (at + 1 >= this.#filled && !this.#ended) return INCOMPLETE;
      return bytes[at] === CR && bytes[at + 1] === LF ? at + 2 : at + 1;
    }
    this.#widen(Math.min(8 * room, MAX_COLUMNS));
    return this.#split(rowStart);
  }

  #widen(room: number): void {
    if (room === this.#starts.length) {
      throw this.#fault(`has more than ${counted(MAX_COLUMNS, 'column')}. Use fewer, or the array data set.`);
    }
    [this.#starts, this.#ends] = [new Int32Array(room), new Int32Array(room)];
    [this.#quoted, this.#marks] = [new Uint8Array(room), new Uint8Array(room)];
    this.#values = new Float64Array(room);
  }

  /** Reads as much of the cell as is a number, so that its bytes are passed only once. Returns where that ends. */
  #readNumber(start: number, cell: number): number {
    const bytes = this.#bytes;
    const first = bytes[start] === MINUS ? start + 1 : start;
    let at = first;
    let value = 0;
    let byte = bytes[at]!;
    for (; byte >= ZERO && byte <= NINE; byte = bytes[++at]!) value = value * 10 + (byte - ZERO);
    const whole = at - first;
    const mark = (byte === POINT || byte === COMMA) && byte !== this.#separator ? byte : NO_MARK;
    if (mark !== NO_MARK) {
      for (byte = bytes[++at]!; byte >= ZERO && byte <= NINE; byte = bytes[++at]!) value = value * 10 + (byte - ZERO);
    }
    const digits = at - first - (mark === NO_MARK ? 0 : 1);
    if (digits > EXACT_DIGITS) value = this.#longNumber(first, at);
    else value = digits === 0 ? NaN : value / POWERS_OF_TEN[digits - whole]!;
    // Digits with a leading zero may be a code, which the text shows.
    if (bytes[start] === ZERO && whole > 1) value = NaN;
    this.#values[cell] = first > start ? -value : value;
    this.#marks[cell] = mark;
    return at;
  }

  #longNumber(start: number, end: number): number {
    return Number(this.#bytes.toString('latin1', start, end).replace(',', '.'));
  }

  #closingQuote(at: number, cell: number): number {
    const bytes = this.#bytes;
    for (; at < this.#filled; at++) {
      const byte = bytes[at];
      if (byte === QUOTE && bytes[at + 1] !== QUOTE) return at;
      if (byte === QUOTE) at++;
      else if (byte === LF || (byte === CR && bytes[at + 1] !== LF)) this.#innerLines++;
    }
    if (this.#ended) throw this.#cellFault(cell, 'opens a quote that is never closed. Close or remove it.');
    return at;
  }

  #afterQuote(at: number, cell: number): number {
    const bytes = this.#bytes;
    while (bytes[at] === SPACE && this.#separator !== SPACE) at++;
    if (bytes[at] === this.#separator || bytes[at] === LF || bytes[at] === CR) return at;
    throw this.#cellFault(cell, 'goes on after its closing quote. Inside a quoted cell, write each quote twice.');
  }

  #fault(fault: string): Error {
    return dataError(`line ${this.line} ${fault}`);
  }

  #cellFault(cell: number, fault: string): Error {
    return dataError(`line ${this.line}, column ${cell + 1}: the cell ${fault}`);
  }
}
