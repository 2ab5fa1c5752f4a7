import type { Readable } from 'node:stream';
import type { JsonObject, Logger, Measures, Plugin } from '#core';

/** How a tensor's values are spread. `counts` are those of equal buckets from `min` to `max`. */
export interface Histogram {
  readonly min: number;
  readonly max: number;
  readonly sum: number;
  readonly squares: number;
  readonly counts: readonly number[];
}

/** What was measured at one moment. A step is a round at the server, and an optimizer step at a party. */
export interface TrackedPoint {
  readonly step: number;
  /** Milliseconds since 1970. */
  readonly time: number;
  /** By names such as `validation/loss`. All are finite. */
  readonly measures: Measures;
  /** Of the weights, by tensor. */
  readonly histograms?: Readonly<Record<string, Histogram>> | undefined;
}

/** A server's run, a configuration of a search, or a party's part in either. */
export interface TrackedRun {
  /** The same after a restart. */
  readonly id: string;
  readonly name: string;
  readonly description?: string | undefined;
  /** Where its files are. */
  readonly folder: string;
  /** Milliseconds since 1970. */
  readonly startTime: number;
  readonly job: JsonObject;
  readonly party?: string | undefined;
  /** The search that a configuration belongs to. */
  readonly parent?: TrackedRun | undefined;
  /** Points are only ever added. If some are taken back, because a round ran again, this number rises. */
  readonly revision: number;
}

/** One of a run's files, for a tracker to keep. */
export interface TrackedFile {
  /** Its path in the run folder. */
  readonly name: string;
  readonly bytes: number;
  /** Changes when its content does. */
  readonly version: string;
  read(): Readable;
}

/** How a tracked run ended. */
export interface TrackedEnding {
  readonly status: 'completed' | 'stopped' | 'failed';
  readonly reason?: string | undefined;
  readonly time: number;
  /** Of two classes, the one that the measures are about. */
  readonly positiveClass?: string | undefined;
  /** Of a search that has completed. */
  readonly winner?:
    { readonly configuration: number; readonly measure: string; readonly score?: number | undefined } | undefined;
}

/** One run at a tracker. A call that throws is tried again later; if it was `add`, after a new `open`. */
export interface TrackerSession {
  /** How many points of the run's `revision` the tracker has already. It is given the rest. */
  readonly held: number;
  add(points: readonly TrackedPoint[]): Promise<void> | void;
  /** The files that stand for the run now, in place of the earlier ones. It may be called while `add` is at work. */
  keep?(files: readonly TrackedFile[], signal: AbortSignal): Promise<void> | void;
  /** Comes after the last points and files. */
  end?(ending: TrackedEnding): Promise<void> | void;
}

/** A place that runs are reported to. */
export interface Tracker {
  /** What messages call it. */
  readonly label?: string;
  /** The flags that select it as it is set up now, for the advice on catching up. */
  readonly flags?: readonly string[];
  /** Seconds that points gather between two calls of `add`; 1 by default. */
  readonly pause?: number;
  open(run: TrackedRun): Promise<TrackerSession> | TrackerSession;
}

/** What a tracker is created with, beside its settings. */
export interface TrackerContext {
  readonly log: Logger;
  /** Aborts when Entente has stopped waiting. Whatever the tracker still does should end then. */
  readonly signal: AbortSignal;
}

/** What `defineTracker` makes. */
export interface TrackerPlugin<Settings = unknown> extends Plugin<'tracker', Settings> {
  /** It writes only into the run's own folder, so it may hold what differential privacy keeps secret. */
  readonly local?: boolean;
  /** Called before training. It should refuse wrong settings, and wait for nothing that can be down. */
  create(settings: Settings, context: TrackerContext): Promise<Tracker> | Tracker;
}

/** Adds a tracker that `--tracker` can name. No training ever waits for it. */
export function defineTracker<Settings>(plugin: Omit<TrackerPlugin<Settings>, 'kind'>): TrackerPlugin<Settings> {
  return { kind: 'tracker', ...plugin };
}
