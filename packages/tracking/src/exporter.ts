import { messageOf, type Logger } from '#core';
import type { JournalPosition, Journal } from './journal.js';
import { RetryQueue, type RetryQueueOptions } from './retry-queue.js';
import type { TrackedEnding, TrackedFile, TrackedRun, Tracker, TrackerSession } from './tracker.js';

/** While a run goes on, its files are sent at most this often, and for at most a twentieth of the time. */
const FILES_PAUSE_MS = 60_000;
const FILES_REST_RATIO = 19;

/** The ending of a run that has recorded none. */
export const CUT_SHORT = { status: 'stopped', reason: 'The run was cut short.' } as const;

/** A run as its owner offers it to the trackers. */
export interface RunSource {
  readonly run: TrackedRun;
  readonly journal: Journal;
  /** Its measures are what differential privacy hides. */
  readonly secret?: boolean;
  /** The files stay as they are until `use` is done. */
  withFiles?(use: (files: readonly TrackedFile[]) => Promise<void> | void): Promise<void>;
}

/** How far one run has got to one tracker. */
interface Delivery {
  readonly source: RunSource;
  open?: { readonly session: TrackerSession; readonly revision: number; sent: JournalPosition } | undefined;
  /** The last that was opened. Files go on through it even when the points need a new one. */
  session?: TrackerSession | undefined;
  upload?: { readonly abort: AbortController; readonly done: Promise<void> } | undefined;
  ending?: TrackedEnding | undefined;
}

/** Sends runs to one tracker. Points, files and endings go apart, so that a long upload holds up no measure. */
export class TrackerExporter {
  /** Why the last attempt failed, by what it sent. */
  readonly #faults = new Map<string, string>();
  /** A run leaves once the tracker has all of it. */
  readonly #deliveries = new Map<RunSource, Delivery>();
  readonly #queues: Readonly<Record<'points' | 'files' | 'endings', RetryQueue<Delivery>>>;
  #closing = false;

  constructor(
    private readonly tracker: Tracker,
    private readonly label: string,
    private readonly log: Logger,
    private readonly signal: AbortSignal,
  ) {
    const filesPause = (took: number): number => Math.max(FILES_PAUSE_MS, FILES_REST_RATIO * took);
    this.#queues = {
      points: this.#queue('measures', { work: (it) => this.#sendPoints(it), pause: () => 1000 * (tracker.pause ?? 1) }),
      files: this.#queue('files', { work: (it) => this.#sendFilesMeanwhile(it), pause: filesPause }),
      endings: this.#queue('last files', { work: (it) => this.#sendEnding(it), pause: () => 0 }),
    };
    signal.addEventListener('abort', () => {
      for (const queue of Object.values(this.#queues)) queue.stop();
      for (const { upload } of this.#deliveries.values()) upload?.abort.abort();
    });
  }

  get isBehind(): boolean {
    return this.#deliveries.size > 0;
  }

  get fault(): string | undefined {
    return [...this.#faults.values()].at(-1);
  }

  /** Without an ending, the run goes on, even if it had ended before. */
  update(source: RunSource, ending?: TrackedEnding): void {
    const delivery = this.#deliveries.get(source) ?? { source };
    this.#deliveries.set(source, delivery);
    if (ending && !delivery.ending) delivery.upload?.abort.abort();
    delivery.ending = ending;
    this.#queues.points.push(delivery);
  }

  /** Resolves when every run that has ended is delivered, or the tracker seems to be down. */
  async finish(): Promise<void> {
    this.#closing = true;
    this.#queues.files.stop();
    await this.#queues.points.finish();
    await this.#queues.endings.finish();
  }

  async #sendPoints(delivery: Delivery): Promise<void> {
    const { run, journal } = delivery.source;
    if (delivery.open?.revision !== run.revision) delivery.open = undefined;
    try {
      const open = (delivery.open ??= await this.#open(run, journal));
      delivery.session = open.session;
      for await (const { points, next } of journal.read(open.sent)) {
        this.signal.throwIfAborted();
        await open.session.add(points);
        open.sent = next;
      }
    } catch (error) {
      // Only the tracker knows whether the call took effect.
      delivery.open = undefined;
      throw error;
    }
    this.#queues[delivery.ending ? 'endings' : 'files'].push(delivery);
  }

  async #open(run: TrackedRun, journal: Journal): Promise<NonNullable<Delivery['open']>> {
    const session = await this.tracker.open(run);
    return { session, revision: run.revision, sent: await journal.seek(session.held) };
  }

  async #sendFilesMeanwhile(delivery: Delivery): Promise<void> {
    if (delivery.ending || !delivery.session) return;
    await this.#sendFiles(delivery, delivery.session).catch((error: unknown) => {
      if (!delivery.ending) throw error;
    });
  }

  async #sendFiles(delivery: Delivery, session: TrackerSession): Promise<void> {
    await delivery.upload?.done.catch(() => undefined);
    if (!session.keep || !delivery.source.withFiles || this.signal.aborted) return;
    const abort = new AbortController();
    const done = delivery.source.withFiles((files) => session.keep?.(files, abort.signal));
    delivery.upload = { abort, done };
    await done;
  }

  async #sendEnding(delivery: Delivery): Promise<void> {
    const { source, open, ending } = delivery;
    // The points' queue comes back here when it has caught up.
    if (!ending || open?.sent.points !== source.journal.length) return;
    try {
      await this.#sendFiles(delivery, open.session);
    } finally {
      // A store that takes no files should not leave the run looking unfinished.
      if (!this.signal.aborted) await open.session.end?.(ending);
    }
    if (delivery.ending === ending && !this.signal.aborted) this.#deliveries.delete(source);
  }

  #queue(what: string, options: Pick<RetryQueueOptions<Delivery>, 'work' | 'pause'>): RetryQueue<Delivery> {
    const { label, log } = this;
    let warned = false;
    return new RetryQueue({
      ...options,
      onFailure: (error) => {
        const fault = messageOf(error).replace(/\.?$/, '.');
        this.#faults.set(what, fault);
        if (warned || this.#closing) return;
        warned = true;
        log.warn(`${label} does not take the ${what}: ${fault} Training goes on, and they are sent later.`);
      },
      onRecovery: () => {
        if (warned) log.info(`${label} takes the ${what} again, and has caught up.`);
        warned = false;
        this.#faults.delete(what);
      },
    });
  }
}
