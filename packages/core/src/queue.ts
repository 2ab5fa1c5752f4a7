interface QueueOptions {
  /** Whether a failure is final: no later task is started, and each fails with the same error. By default none is. */
  readonly haltOnError?: boolean | ((error: unknown) => boolean);
}

/** Runs tasks one at a time, in order of arrival. A task never starts within the call that adds it. */
export class SerialQueue {
  #last: Promise<void> = Promise.resolve();
  #size = 0;

  constructor(private readonly options: QueueOptions = {}) {}

  /** The tasks that wait or run. */
  get size(): number {
    return this.#size;
  }

  /** The result may be awaited late, or never: its failure is no unhandled rejection. */
  run<T>(task: () => T | Promise<T>): Promise<T> {
    const { haltOnError } = this.options;
    this.#size++;
    const result = this.#last.then(task).finally(() => this.#size--);
    this.#last = result.then(
      () => undefined,
      (error: unknown) => {
        if (typeof haltOnError === 'function' ? haltOnError(error) : haltOnError) throw error;
      },
    );
    this.#last.catch(() => undefined);
    return result;
  }

  /** Waits for the tasks added so far. Rejects only if the queue has halted. */
  settled(): Promise<void> {
    return this.#last;
  }
}

/** A serial queue for each key. Tasks of different keys run side by side. */
export class KeyedQueue<Key> {
  readonly #queues = new Map<Key, SerialQueue>();

  constructor(private readonly options: QueueOptions = {}) {}

  isBusy(key: Key): boolean {
    return (this.#queues.get(key)?.size ?? 0) > 0;
  }

  run<T>(key: Key, task: () => T | Promise<T>): Promise<T> {
    const queue = this.#queues.get(key) ?? new SerialQueue(this.options);
    this.#queues.set(key, queue);
    const result = queue.run(task);
    // A queue that has halted is kept, since it must refuse later tasks.
    const forget = (): void => {
      if (queue.size === 0 && this.#queues.get(key) === queue) this.#queues.delete(key);
    };
    queue.settled().then(forget, () => undefined);
    return result;
  }

  async settled(): Promise<void> {
    await Promise.all(Array.from(this.#queues.values(), (queue) => queue.settled()));
  }
}
