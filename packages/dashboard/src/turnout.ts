import type { Turnout } from './view.js';

const MOST_STRETCHES = 40;

/** In which rounds each party counted, in a space that does not grow with the rounds. */
export class TurnoutTally {
  /** Rounds in a stretch. It doubles whenever the stretches run out. */
  #width = 1;
  #rounds = 0;
  readonly #counts = new Map<string, number[]>();

  add(parties: readonly string[]): void {
    if (this.#rounds === this.#width * MOST_STRETCHES) this.#widen();
    const stretch = Math.floor(this.#rounds++ / this.#width);
    for (const party of parties) {
      const counts = this.#counts.get(party) ?? new Array<number>(MOST_STRETCHES).fill(0);
      counts[stretch]!++;
      this.#counts.set(party, counts);
    }
  }

  view(): Turnout {
    const used = Math.ceil(this.#rounds / this.#width);
    const parties = Array.from(this.#counts, ([name, counts]) => ({ name, counts: counts.slice(0, used) }));
    return { rounds: this.#rounds, width: this.#width, parties };
  }

  #widen(): void {
    this.#width *= 2;
    for (const [party, counts] of this.#counts) {
      this.#counts.set(
        party,
        counts.map((_, i) => (counts[2 * i] ?? 0) + (counts[2 * i + 1] ?? 0)),
      );
    }
  }
}
