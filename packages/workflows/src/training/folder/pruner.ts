import { messageOf, SerialQueue, type Logger } from '#core';

/** How long a round's files outlast the last manifest that named them, for whoever has just read that one. */
const GRACE_MS = 2000;

/** Deletes the rounds that a run has no more use for, once nobody can be about to open them. */
export class Pruner {
  #named: ReadonlySet<number>;
  readonly #graceEnds = new Map<number, number>();
  readonly #spare = new Set<number>();
  readonly #held = new Set<{ readonly round: number }>();
  readonly #removals = new SerialQueue();
  #timer: NodeJS.Timeout | undefined;
  #closed = false;

  /** An earlier server's manifest may name any of the rounds that are `present`. */
  constructor(
    present: readonly number[],
    private readonly remove: (round: number) => Promise<void>,
    private readonly log: Logger,
  ) {
    this.#named = new Set(present);
  }

  /** Call it once a manifest that names these rounds has taken the last one's place. */
  published(named: ReadonlySet<number>, spare: readonly number[]): void {
    for (const round of this.#named) if (!named.has(round)) this.#graceEnds.set(round, performance.now() + GRACE_MS);
    this.#named = named;
    for (const round of spare) this.#spare.add(round);
    this.#sweep();
  }

  keep(round: number): () => void {
    const hold = { round };
    this.#held.add(hold);
    return () => {
      if (this.#held.delete(hold) && !this.#closed) this.#sweep();
    };
  }

  /** Ends every grace, and deletes nothing afterwards: by then the folder may be another process's. */
  async close(): Promise<void> {
    if (!this.#closed) {
      this.#graceEnds.clear();
      this.#sweep();
    }
    this.#closed = true;
    await this.#removals.settled();
  }

  #sweep(): void {
    clearTimeout(this.#timer);
    const held = new Set([...this.#held].map(({ round }) => round));
    const now = performance.now();
    let next = Infinity;
    for (const round of this.#spare) {
      if (held.has(round)) continue;
      const graceEnd = this.#graceEnds.get(round) ?? now;
      if (graceEnd > now) next = Math.min(next, graceEnd);
      else this.#delete(round);
    }
    if (next < Infinity) this.#timer = setTimeout(() => this.#sweep(), next - now).unref();
  }

  #delete(round: number): void {
    this.#spare.delete(round);
    this.#graceEnds.delete(round);
    this.#removals
      .run(() => this.remove(round))
      .catch((error: unknown) => void this.log.warn(`Round ${round} could not be pruned: ${messageOf(error)}`));
  }
}
