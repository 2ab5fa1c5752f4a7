/** Rows fetched early hold about this many values, or are as many as the last read took. */
const VALUES_AHEAD = 2 ** 21;
const MOST_ROWS_AHEAD = 4096;

/**
 * Starts to load the rows that a data set was told to `expect` before they are read. A training step blocks this
 * thread, so `load` gains from it only if it hands its work to another one at once, as `sharp` and `node:fs` do.
 */
export class ReadAhead<Row> {
  readonly #load: (position: number) => Promise<Row>;
  readonly #depth: number;
  /** By their place in the plan. */
  readonly #started = new Map<number, Promise<Row>>();
  #plan: Uint32Array = new Uint32Array(0);
  #taken = 0;

  /** `rowValues` is about how many numbers a row holds. It bounds the memory of the rows that wait. */
  constructor(load: (position: number) => Promise<Row>, rowValues: number) {
    this.#load = load;
    this.#depth = Math.min(MOST_ROWS_AHEAD, Math.ceil(VALUES_AHEAD / rowValues));
  }

  expect(positions: Uint32Array): void {
    this.#plan = positions;
    this.#taken = 0;
    this.#started.clear();
    this.#startNext(this.#depth);
  }

  /** The rows at these positions, expected or not. */
  take(positions: Uint32Array): Promise<Row[]> {
    const rows = Array.from(positions, (position) => {
      if (this.#plan[this.#taken] !== position) return this.#load(position);
      const started = this.#started.get(this.#taken);
      this.#started.delete(this.#taken++);
      return started ?? this.#load(position);
    });
    this.#startNext(Math.max(this.#depth, positions.length));
    return Promise.all(rows);
  }

  #startNext(depth: number): void {
    const end = Math.min(this.#plan.length, this.#taken + depth);
    for (let place = this.#taken + this.#started.size; place < end; place++) {
      const row = this.#load(this.#plan[place]!);
      // A failure is reported when the row is read, if it ever is.
      row.catch(() => undefined);
      this.#started.set(place, row);
    }
  }
}
