import { EntenteError, SerialQueue } from '#core';
import { timed } from '#engine';
import type { wire } from '#protocol';
import type { Wait } from '../consent/consent.js';
import { JOINING, taskSpan } from '../debug/task-spans.js';
import { Engagement } from './engagement.js';
import type { Party } from './party.js';
import type { Reply, Work } from './reply.js';
import { consider } from './terms.js';

/** Names what the server offers, whatever the connection and however far the run is. */
export function offerKey({ runId, jobJson }: wire.Offer): string {
  return `${runId} ${jobJson}`;
}

/** A task's place in the party's queue. */
export interface Turn {
  readonly id: string;
  /** The tasks that it queues behind. */
  readonly follows: readonly string[];
  /** Awaited between the end of those and its own start. */
  readonly pause: () => Promise<unknown>;
}

/** The party's answer to one offer, which may be a long time coming. */
export interface Acceptance {
  readonly key: string;
  readonly engagement: Promise<Engagement>;
  /** Resolves if the party comes to wait for a person's approval. */
  readonly waiting: Promise<void>;
  readonly abort: AbortController;
}

interface Task {
  readonly reply: Promise<Reply>;
  /** Set while it runs or waits to. Aborting one that has finished would cost more than a small task does. */
  abort: AbortController | undefined;
}

/** Does a party's work, one thing at a time. A cut connection loses none of it. */
export class Desk {
  /** Set once an offer has been accepted. */
  engagement: Engagement | undefined;
  #accepted: Acceptance | undefined;
  readonly #tasks = new Map<string, Task>();
  /** The last task, until it has been done to its end. A cancelled one may still be at work. */
  #unfinished: string | undefined;
  readonly #queue = new SerialQueue();

  constructor(private readonly party: Party) {}

  /** Reads the data only when the offer is a new one. */
  accept(offer: wire.Offer): Acceptance {
    const key = offerKey(offer);
    if (this.#accepted?.key === key) return this.#accepted;
    this.#forgetOffer();
    const abort = new AbortController();
    let wait: () => void;
    const waiting = new Promise<void>((resolve) => (wait = resolve));
    const engage = (): Promise<Engagement> => this.#engage(offer, { waiting: wait, signal: abort.signal });
    const engagement = this.#queue.run(() => timed(this.party.profile, JOINING, engage));
    return (this.#accepted = { key, engagement, waiting, abort });
  }

  /** A task that comes again gets the answer that is ready or on its way. A new one cancels all that it does not follow. */
  perform({ id, follows, pause }: Turn, work: Work): Promise<Reply> {
    const known = this.#tasks.get(id);
    if (known) return known.reply;
    this.cancel([...this.#tasks.keys()].filter((other) => !follows.includes(other)));
    const abort = new AbortController();
    const reply = this.#queue.run(async () => {
      if (follows.length > 0) await pause();
      abort.signal.throwIfAborted();
      const done = await timed(this.party.profile, taskSpan(work), () => this.engagement!.perform(work, abort.signal));
      task.abort = undefined;
      if (this.#unfinished === id) this.#unfinished = undefined;
      return done;
    });
    const task: Task = { reply, abort };
    this.#tasks.set(id, task);
    this.#unfinished = id;
    return reply;
  }

  /** Whether the last task has been done to its end. */
  get isIdle(): boolean {
    return this.#unfinished === undefined;
  }

  isCurrent(id: string): boolean {
    return this.#tasks.has(id);
  }

  /** All tasks by default. */
  cancel(ids: readonly string[] = [...this.#tasks.keys()]): void {
    for (const id of ids) {
      this.#tasks.get(id)?.abort?.abort();
      this.#tasks.delete(id);
    }
  }

  /** Lets go of the run's data and graphs. */
  async clear(): Promise<void> {
    this.#forgetOffer();
    await this.#queue.run(() => this.#release());
  }

  #forgetOffer(): void {
    this.cancel();
    this.#accepted?.abort.abort();
    this.#accepted = undefined;
  }

  async #engage(offer: wire.Offer, wait: Wait): Promise<Engagement> {
    const earlier = this.engagement?.terms;
    await this.#release();
    const terms = await consider(this.party, offer, wait);
    if (earlier && earlier.digest !== terms.digest && !this.party.options.follow) {
      const message = 'The server has started another job. Run the same command again to join it, or use --follow.';
      throw new EntenteError('stopped', message);
    }
    return (this.engagement = new Engagement(this.party, terms));
  }

  async #release(): Promise<void> {
    const { engagement } = this;
    this.engagement = undefined;
    await engagement?.close();
  }
}
