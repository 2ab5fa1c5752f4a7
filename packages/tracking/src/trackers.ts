import {
  commandLine,
  counted,
  EntenteError,
  messageOf,
  parseSettings,
  Registry,
  within,
  type JsonObject,
  type Logger,
  type Plugin,
} from '#core';
import { BUILT_IN_TRACKERS } from './built-ins.js';
import { TrackerExporter, type RunSource } from './exporter.js';
import type { TrackedEnding, TrackerPlugin } from './tracker.js';

const WAIT_SECONDS = 30;
/** Whoever sends the signal to stop will not wait long. */
const STOP_WAIT_SECONDS = 5;

/** Trackers by name: `true` or its settings switches one on, and `false` off. */
export type TrackerChoices = Readonly<Record<string, boolean | JsonObject | undefined>>;

/** What a server and a party both take. */
export interface TrackingOptions {
  /** Such as `{ tensorboard: false, mlflow: { uri, experiment } }`. */
  readonly trackers?: TrackerChoices | undefined;
  /** Seconds that the end waits for a tracker that is behind; 30 by default. */
  readonly trackerWait?: number | undefined;
}

export interface TrackersSetup extends TrackingOptions {
  /** The folder that `entente track` would be given. */
  readonly folder: string;
  readonly plugins?: readonly Plugin[] | undefined;
  /** Lets every tracker have what differential privacy hides. */
  readonly trackPrivate?: boolean | undefined;
  readonly signal?: AbortSignal | undefined;
}

interface Route {
  readonly label: string;
  readonly flags: readonly string[];
  readonly local: boolean;
  readonly exporter: TrackerExporter;
}

/** The trackers of one server or party. Once they are set up, nothing here fails or makes its caller wait, but `close`. */
export class Trackers {
  readonly #routes: Route[] = [];
  readonly #abort = new AbortController();
  readonly #withheldFrom = new Set<Route>();

  private constructor(
    private readonly setup: TrackersSetup,
    private readonly log: Logger,
  ) {}

  /** Refuses wrong settings. It does not reach out to any tracker. */
  static async open(setup: TrackersSetup, log: Logger): Promise<Trackers> {
    const trackers = new Trackers(setup, log);
    // A registry of their own, since the job's one binds the run and the parties to every plugin that it hands out.
    const registry = new Registry([...BUILT_IN_TRACKERS, ...(setup.plugins ?? [])]);
    const { signal } = trackers.#abort;
    for (const [name, choice] of Object.entries(setup.trackers ?? {})) {
      if (choice === undefined) continue;
      const plugin = within('Trackers', () => registry.get<TrackerPlugin>('tracker', name));
      if (!choice) continue;
      const settings = parseSettings(plugin.settings, choice === true ? {} : choice, `trackers.${name}`, 'usage');
      const tracker = await create(plugin, settings, { log, signal });
      const { label = `The tracker ${name}`, flags = ['--tracker', name] } = tracker;
      const exporter = new TrackerExporter(tracker, label, log, signal);
      trackers.#routes.push({ label, flags, local: plugin.local ?? false, exporter });
    }
    return trackers;
  }

  get isEmpty(): boolean {
    return this.#routes.length === 0;
  }

  /** Says that a run has begun, has new points or, with `ending`, has ended. */
  update(source: RunSource, ending?: TrackedEnding): void {
    for (const route of this.#routes) {
      if (!source.secret || route.local || this.setup.trackPrivate) {
        route.exporter.update(source, ending);
      } else if (!this.#withheldFrom.has(route)) {
        this.#withheldFrom.add(route);
        this.log.warn(
          `${route.label} gets nothing of this run: its differential privacy does not cover a party's own measures. If only this party can read that tracker, add --track-private.`,
        );
      }
    }
  }

  /** Waits a bounded time, and returns what is to be said about each tracker that is still behind. */
  async close(): Promise<string[]> {
    const { folder, signal, trackerWait: seconds = WAIT_SECONDS, trackPrivate } = this.setup;
    const timers: NodeJS.Timeout[] = [];
    let hurry = (): void => undefined;
    const timeIsUp = new Promise((resolve) => {
      timers.push(setTimeout(resolve, Math.min(1000 * seconds, 2 ** 31 - 1)));
      hurry = () => void timers.push(setTimeout(resolve, 1000 * STOP_WAIT_SECONDS));
    });
    if (signal?.aborted) hurry();
    signal?.addEventListener('abort', hurry);
    const began = performance.now();
    await Promise.race([timeIsUp, Promise.all(this.#routes.map(({ exporter }) => exporter.finish()))]);
    const late = `it was not done after ${counted(Math.round((performance.now() - began) / 1000), 'second')}.`;
    signal?.removeEventListener('abort', hurry);
    timers.forEach(clearTimeout);
    this.#abort.abort();
    return this.#routes.flatMap(({ label, flags, exporter }) => {
      if (!exporter.isBehind) return [];
      const words = ['track', folder, ...flags, ...(trackPrivate ? ['--track-private'] : [])];
      return `${label} lacks part of the run: ${exporter.fault ?? late} To send the rest: ${commandLine(...words)}`;
    });
  }
}

async function create(
  plugin: TrackerPlugin,
  ...args: Parameters<TrackerPlugin['create']>
): Promise<Awaited<ReturnType<TrackerPlugin['create']>>> {
  try {
    return await plugin.create(...args);
  } catch (cause) {
    if (cause instanceof EntenteError) throw cause;
    throw new EntenteError('plugin', `The tracker ${plugin.name} cannot start: ${messageOf(cause)}`, { cause });
  }
}
