import type { Leaderboard } from '#core';

/** How long a search has trained, and how much of that each party has worked. It is only for show. */
export class Clock {
  readonly #busy: Map<string, number>;
  #before: number;
  #since: number | undefined;

  /** Goes on from what an earlier server has published. */
  constructor(earlier: Leaderboard['summary'] | undefined) {
    this.#before = earlier?.elapsed_seconds ?? 0;
    this.#busy = new Map(Object.entries(earlier?.busy_seconds ?? {}));
  }

  async running<T>(action: () => Promise<T>): Promise<T> {
    this.#since = performance.now();
    try {
      return await action();
    } finally {
      [this.#before, this.#since] = [this.elapsed(), undefined];
    }
  }

  elapsed(): number {
    return toMilliseconds(this.#before + (this.#since === undefined ? 0 : (performance.now() - this.#since) / 1000));
  }

  worked(party: string, seconds: number): void {
    if (this.#since === undefined || !(seconds > 0 && Number.isFinite(seconds))) return;
    this.#busy.set(party, (this.#busy.get(party) ?? 0) + seconds);
  }

  busy(): Record<string, number> | undefined {
    const entries = Array.from(this.#busy, ([party, seconds]) => [party, toMilliseconds(seconds)] as const);
    return entries.length > 0 ? Object.fromEntries(entries) : undefined;
  }
}

function toMilliseconds(seconds: number): number {
  return Math.round(seconds * 1000) / 1000;
}
