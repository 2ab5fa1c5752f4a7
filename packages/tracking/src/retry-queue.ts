import { backoffMs } from '#core';

const BACKOFF = { firstMs: 250, longestMs: 30_000 };
/** Once the run has ended, a tracker that fails this often in a row is taken to be down. */
const LAST_TRIES = 3;

export interface RetryQueueOptions<Item> {
  readonly work: (item: Item) => Promise<void>;
  /** The rest after a pass over all items, in milliseconds, given how long the pass took. */
  readonly pause: (took: number) => number;
  readonly onFailure: (error: unknown) => void;
  readonly onRecovery: () => void;
}

/** Does one kind of work in the background, an item at a time. An item waits here once, however often it is pushed. */
export class RetryQueue<Item> {
  readonly #due = new Set<Item>();
  #running: Promise<void> | undefined;
  #mode: 'steady' | 'hurried' | 'stopped' = 'steady';
  #failures = 0;
  #lastTries = LAST_TRIES;
  #wake = (): void => undefined;

  constructor(private readonly options: RetryQueueOptions<Item>) {}

  push(item: Item): void {
    this.#due.add(item);
    this.#running ??= this.#run();
  }

  /** Works without rests from now on, and resolves when nothing is left or the last tries have failed. */
  async finish(): Promise<void> {
    if (this.#mode === 'steady') this.#mode = 'hurried';
    this.#wake();
    await this.#running;
  }

  stop(): void {
    this.#mode = 'stopped';
    this.#wake();
  }

  async #run(): Promise<void> {
    // Whoever pushes may be in the middle of a round.
    await new Promise(setImmediate);
    while (this.#due.size > 0 && this.#mode !== 'stopped' && this.#lastTries > 0) await this.#rest(await this.#pass());
    this.#running = undefined;
  }

  /** Returns how long to rest. An item that fails goes to the back, so that it holds up no other for good. */
  async #pass(): Promise<number> {
    const began = performance.now();
    for (const item of [...this.#due]) {
      this.#due.delete(item);
      try {
        await this.options.work(item);
      } catch (error) {
        this.#due.add(item);
        return this.#failed(error);
      }
      if (this.#mode === 'stopped') return 0;
      this.#lastTries = LAST_TRIES;
    }
    if (this.#failures > 0) this.options.onRecovery();
    this.#failures = 0;
    return this.#mode === 'steady' ? this.options.pause(performance.now() - began) : 0;
  }

  #failed(error: unknown): number {
    if (this.#mode === 'stopped') return 0;
    this.options.onFailure(error);
    this.#failures++;
    if (this.#mode === 'steady') return backoffMs(this.#failures, BACKOFF);
    return --this.#lastTries > 0 ? BACKOFF.firstMs : 0;
  }

  async #rest(milliseconds: number): Promise<void> {
    if (milliseconds === 0) return;
    await new Promise<void>((resolve) => {
      const timer = setTimeout(resolve, milliseconds);
      this.#wake = () => {
        clearTimeout(timer);
        resolve();
      };
    });
  }
}
