import { existsSync } from 'node:fs';
import { join } from 'node:path';
import {
  closeFolder,
  EntenteError,
  lockFolder,
  loggerFrom,
  MANIFEST_FILE,
  messageOf,
  refuseRunWithoutModels,
  type Logger,
} from '#core';
import {
  configurationsIn,
  hasHistograms,
  histogramsOf,
  Trackers,
  type TrackerChoices,
  type TrackersSetup,
} from '#tracking';
import type { TrainingFolder } from '../../folder/training-folder.js';
import type { CommittedRound } from '../../folder/watcher.js';
import { measuresOf, mendFromHistory } from './points.js';
import { RunFeed } from './run-feed.js';

/** What a server has unless it is told otherwise. */
export function serverTrackers(choices: TrackerChoices = {}): TrackerChoices {
  const { tensorboard = true, mlflow = Boolean(process.env.MLFLOW_TRACKING_URI) } = choices;
  return { ...choices, tensorboard, mlflow };
}

/** Feeds a server's run, and a search's configurations, to its trackers. Nothing here ever fails a run. */
export class Tracking {
  #root: RunFeed | undefined;
  /** The run's own folder could not be followed, so its configurations have no parent. */
  #lost = false;
  readonly #feeds = new Map<string, RunFeed>();
  /** Their journals have missed a round, so they take no more until they are mended. */
  readonly #broken = new Set<RunFeed>();

  private constructor(
    private readonly trackers: Trackers,
    /** The run folder's log, once there is one. */
    private readonly sink: { log: Logger },
  ) {}

  /** Refuses wrong settings. */
  static async open(setup: TrackersSetup, log: Logger): Promise<Tracking> {
    const sink = { log };
    const relay = loggerFrom((level, message, fields) => void sink.log[level](message, fields));
    return new Tracking(await Trackers.open(setup, relay), sink);
  }

  /** The first folder is the run's own, and any other is a configuration's. Call it each time that one is opened. */
  async follow(folder: TrainingFolder): Promise<void> {
    if (this.trackers.isEmpty || this.#lost) return;
    const feed = await this.#feedOf(folder.path, folder.run.run_id).catch(this.#warn);
    this.#lost ||= !this.#root;
    if (!feed) return;
    if (feed === this.#root) this.sink.log = folder.log;
    [feed.folder, feed.manifest] = [folder, folder.manifest ?? feed.manifest];
    folder.watch({
      committed: (round) => this.#add(feed, round),
      published: (manifest) => {
        feed.manifest = manifest;
        if (!manifest.done_flag) this.trackers.update(feed);
      },
      concluding: () => feed.letGo(),
      concluded: (manifest) => this.#end(feed, manifest),
    });
    this.trackers.update(feed);
  }

  /** Sends a run that no server is at work on. */
  async adopt(path: string): Promise<void> {
    await this.#end(await this.#feedOf(path));
  }

  /** Waits a bounded time, and returns what is to be said about each tracker that is still behind. */
  close(): Promise<string[]> {
    return this.trackers.close();
  }

  async #feedOf(path: string, runId?: string): Promise<RunFeed> {
    const known = this.#feeds.get(path);
    if (known && (runId ?? known.manifest.run_id) === known.manifest.run_id) {
      // A warm start gives a configuration its earlier rounds while its folder is closed.
      await mendFromHistory(known.journal, path);
      this.#broken.delete(known);
      return known;
    }
    const feed = await RunFeed.open(path, this.#root);
    this.#feeds.set(path, feed);
    this.#root ??= feed;
    return feed;
  }

  #add(feed: RunFeed, { record, checkpoint }: CommittedRound): void {
    if (this.#broken.has(feed)) return;
    const { round, converged, weights } = checkpoint;
    const isLast = converged || round === feed.run.job.rounds;
    const histograms = isLast || hasHistograms(round) ? histogramsOf(weights) : undefined;
    try {
      feed.journal.append([{ step: record.round, time: Date.now(), measures: measuresOf(record), histograms }]);
      this.trackers.update(feed);
    } catch (error) {
      this.#broken.add(feed);
      this.#warn(error);
    }
  }

  async #end(feed: RunFeed, manifest = feed.manifest): Promise<void> {
    feed.letGo();
    feed.manifest = manifest;
    if (feed === this.#root) await this.#endConfigurations(feed.path);
    if (this.#broken.delete(feed)) await mendFromHistory(feed.journal, feed.path).catch(this.#warn);
    this.trackers.update(feed, await feed.ending());
  }

  /** Those that are at rest, and those that ended before this process began, which a tracker may have missed. */
  async #endConfigurations(search: string): Promise<void> {
    for (const path of await configurationsIn(search)) {
      const known = this.#feeds.get(path);
      if (known ? known.folder : existsSync(join(path, MANIFEST_FILE))) await this.adopt(path).catch(this.#warn);
    }
  }

  readonly #warn = (error: unknown): undefined => {
    this.sink.log.warn(
      `The trackers miss part of the run, which \`entente track\` can send later: ${messageOf(error)}`,
    );
    return undefined;
  };
}

/** Sends trackers what they lack of a run folder. Returns what is to be said about each that is still behind. */
export async function trackRun(setup: TrackersSetup, log: Logger): Promise<string[]> {
  if (!existsSync(join(setup.folder, MANIFEST_FILE))) {
    throw new EntenteError(
      'folder',
      `${setup.folder} is neither a run folder nor a party's state folder. Check the path.`,
    );
  }
  await refuseRunWithoutModels(setup.folder);
  const tracking = await Tracking.open(setup, log);
  const unlock = await lockFolder(setup.folder);
  try {
    await closeFolder(setup.folder);
    await tracking.adopt(setup.folder);
    return await tracking.close();
  } finally {
    unlock();
  }
}
