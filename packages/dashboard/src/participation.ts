import type { Participation } from './view.js';

const MOST_BUCKETS = 40;

/** In which rounds each party counted, in a space that does not grow with the rounds. */
export class ParticipationCounts {
  /** Rounds in a bucket. It doubles whenever the buckets run out. */
  #width = 1;
  #rounds = 0;
  readonly #counts = new Map<string, number[]>();

  add(parties: readonly string[]): void {
    if (this.#rounds === this.#width * MOST_BUCKETS) this.#widen();
    const bucket = Math.floor(this.#rounds++ / this.#width);
    for (const party of parties) {
      const counts = this.#counts.get(party) ?? new Array<number>(MOST_BUCKETS).fill(0);
      counts[bucket]!++;
      this.#counts.set(party, counts);
    }
  }

  view(): Participation {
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
