import { basename, join, resolve } from 'node:path';
import { isLocked, LEADERBOARD_FILE, leaderboardFile, messageOf } from '#core';
import { DIAGNOSTICS_FILE, diagnosticsFile } from '../folder/diagnostics.js';
import { MANIFEST_FILE, manifestFile, RUN_FILES, type Manifest } from '../folder/manifest.js';
import { STATUS_FILE, statusFile, type ServerStatus } from '../status.js';
import { BASELINES_FILE, baselinesFile } from './baselines-file.js';
import { cachedFile } from './cached-file.js';
import { downloadsOf } from './downloads.js';
import { HistoryReader } from './history-reader.js';
import { NET_FILE, netFile } from './net-file.js';
import { SearchCurvesReader, searchOf } from './search-reader.js';
import { readTraits } from './traits.js';
import type { History, Progress, Run, View } from './view.js';

/** What a server that is ending its run knows better than its files do. */
export interface Known {
  readonly manifest?: Manifest;
  readonly status?: ServerStatus;
}

/** Makes the view of a run folder, live or not. It only reads, and a part whose file is unchanged stays the same object. */
export class RunReader {
  readonly #files: ReturnType<typeof filesOf>;
  readonly #history: HistoryReader;
  readonly #searchCurves: SearchCurvesReader;
  #historyView: { version: number; view: History | null } = { version: 0, view: null };

  constructor(private readonly folder: string) {
    this.#files = filesOf(folder);
    this.#history = new HistoryReader(join(folder, RUN_FILES.history));
    this.#searchCurves = new SearchCurvesReader(folder);
  }

  /** One call at a time. */
  async read(known: Known = {}): Promise<View> {
    const { folder } = this;
    const files = this.#files;
    const problems: string[] = [];
    const tried = async <T>(read: () => Promise<T> | T): Promise<T | null> => {
      try {
        return await read();
      } catch (error) {
        // A report is passed on, and the server's paths are nobody else's business.
        problems.push(messageOf(error).replaceAll(join(folder, '/'), ''));
        return null;
      }
    };
    // Before the manifest, or a run that ends in between would seem to have died.
    const alive = await tried(() => isLocked(folder));
    const manifest = known.manifest ?? (await tried(files.manifest));
    const status = known.status ?? (await tried(files.status));
    const traits = (await tried(files.traits)) ?? [];
    await tried(() => this.#history.catchUp());
    const search = await tried(files.search);
    return {
      run: manifest && this.#runOf(manifest, alive ?? true, traits),
      progress: status && progressOf(status),
      history: this.#historyNow(),
      diagnostics: await tried(files.diagnostics),
      samples: null,
      baselines: await tried(files.baselines),
      net: await tried(files.net),
      search,
      searchCurves: search && (await this.#searchCurves.read(search, tried)),
      downloads: manifest && downloadsOf(folder, manifest),
      problems,
    };
  }

  #historyNow(): History | null {
    const { version, digest } = this.#history;
    if (version !== this.#historyView.version) this.#historyView = { version, view: digest.view() };
    return this.#historyView.view;
  }

  #runOf(manifest: Manifest, alive: boolean, traits: readonly string[]): Run {
    const { status, models } = manifest;
    return {
      id: manifest.run_id,
      name: manifest.model_name || basename(resolve(this.folder)),
      description: manifest.description,
      version: manifest.entente_version,
      status: status === 'running' && !alive ? 'interrupted' : status,
      reason: manifest.reason,
      started: manifest.start_time,
      ended: manifest.end_time,
      traits,
      best: models.best && { round: models.best.round, score: models.best.score, measure: 'loss' },
    };
  }
}

function filesOf(folder: string) {
  const stored = <T>(name: string, format: { read(path: string): Promise<T | undefined> }): (() => Promise<T | null>) =>
    cachedFile(join(folder, name), (path) => format.read(path));
  return {
    manifest: stored(MANIFEST_FILE, manifestFile),
    status: stored(STATUS_FILE, statusFile),
    traits: stored(RUN_FILES.config, { read: readTraits }),
    baselines: stored(BASELINES_FILE, baselinesFile),
    net: stored(NET_FILE, netFile),
    diagnostics: stored(DIAGNOSTICS_FILE, diagnosticsFile),
    search: cachedFile(join(folder, LEADERBOARD_FILE), async (path) => {
      const leaderboard = await leaderboardFile.read(path);
      return leaderboard && searchOf(leaderboard);
    }),
  };
}

function progressOf(status: ServerStatus): Progress {
  const { round, rounds, stage, waiting_for, parties, bytes_sent, bytes_received } = status;
  return { round, rounds, stage, waiting_for, parties, bytes_sent, bytes_received };
}
