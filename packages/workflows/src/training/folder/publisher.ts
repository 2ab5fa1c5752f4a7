import { rm } from 'node:fs/promises';
import { join } from 'node:path';
import {
  commonManifestOf,
  MANIFEST_FILE,
  messageOf,
  positiveClassOf,
  SerialQueue,
  type Ending,
  type Job,
  type Logger,
  type ModelMeta,
  type Registry,
} from '#core';
import { writeManifest } from '#server';
import type { Checkpoints } from './checkpoints.js';
import { DIAGNOSTICS_FILE, diagnosticsFile, type RunDiagnostics } from './diagnostics.js';
import { byUrgency, entriesOf, namedModels, seenFromAbove, spareRounds, type NamedModel } from './entries.js';
import { Exporter } from './exporter.js';
import { laterFilesIn, manifestFile, RUN_FILES, type Manifest } from './manifest.js';
import { isValidated, type Progress } from './progress.js';
import { Pruner } from './pruner.js';
import { rankingOf, type Ranking } from './ranking.js';
import type { RunFile } from './run-file.js';
import type { ServingSetup } from './serving.js';
import { Watchers } from './watcher.js';

/** New rounds have the manifest rewritten at most this often. */
const REWRITE_MS = 100;

export interface PublisherOptions {
  readonly path: string;
  readonly job: Job;
  readonly registry: Registry;
  /** Leaves all exports to the end of the run, as suits a search's many folders. */
  readonly exportsAtEnd?: boolean | undefined;
  readonly checkpoints: Checkpoints;
  readonly log: Logger;
  readonly run: () => RunFile;
}

/** The newest round that counts. */
export interface Newest {
  readonly meta: ModelMeta;
  readonly progress: Progress;
}

/**
 * All that follows from a run's checkpoints and that no round waits for: the manifest, the exports, and pruning. A file
 * is whole before a manifest names it, and is deleted only after a manifest that does not.
 */
export class Publisher {
  readonly watchers: Watchers;
  /** The last one that was written. */
  manifest: Manifest | undefined;
  readonly #exporter: Exporter;
  readonly #pruner: Pruner;
  readonly #ranking: Ranking;
  #newest: Newest | undefined;
  #borrowed: Partial<Manifest> = {};
  #diagnostics: RunDiagnostics | undefined;
  #live = false;
  readonly #writes = new SerialQueue({ haltOnError: true });
  #due: NodeJS.Timeout | undefined;
  #writtenAt = -Infinity;
  #outdated = false;

  constructor(
    private readonly options: PublisherOptions,
    newest: Newest | undefined,
  ) {
    const { path: folder, checkpoints, log } = options;
    this.#newest = newest;
    this.#ranking = rankingOf(options);
    this.watchers = new Watchers(log);
    const remove = async (round: number): Promise<void> => {
      // An export that a crash left without its checkpoint would never be pruned.
      await this.#exporter.remove(round);
      await checkpoints.remove(round);
    };
    this.#pruner = new Pruner(checkpoints.rounds, remove, log);
    this.#exporter = new Exporter({
      folder,
      log,
      wanted: () => byUrgency(this.#named()),
      keep: (round) => this.keep(round),
      progressed: () => void this.#rewrite(),
    });
  }

  /** Writes this server's first manifest: a running one, unless the run is `over` already. */
  async start(over: Ending | undefined): Promise<void> {
    const { path } = this.options;
    await this.#exporter.adopt();
    if (!this.#newest?.progress.diagnostics) await rm(join(path, DIAGNOSTICS_FILE), { force: true });
    this.#live = !over;
    await (over ? this.conclude(over) : this.#rewrite());
  }

  /** Rounds that outpace the manifest share one rewrite. */
  committed(newest: Newest): void {
    [this.#newest, this.#live] = [newest, true];
    this.#due ??= setTimeout(() => void this.#rewrite(), Math.max(0, this.#writtenAt + REWRITE_MS - performance.now()));
  }

  keep(round: number): () => void {
    return this.#pruner.keep(round);
  }

  async listModelsOf(subfolder: string): Promise<void> {
    const other = await manifestFile.read(join(this.options.path, subfolder, MANIFEST_FILE));
    this.#borrowed = other ? seenFromAbove(other, subfolder) : {};
  }

  /** The status and `done_flag` change together, after the exports, so a reader may wait for either. */
  async conclude(ending: Ending): Promise<void> {
    await this.#quieten();
    if (this.#newest) await this.#exporter.finish(this.#setup(this.#newest));
    await this.#writeDiagnostics();
    const draft = this.#draft(ending);
    await this.watchers.tell((watcher) => watcher.concluding?.(draft));
    const manifest = this.#draft({ ...ending, end_time: draft.end_time });
    await this.#write(manifest);
    await this.watchers.tell((watcher) => watcher.concluded?.(manifest));
  }

  async close(): Promise<void> {
    await this.#quieten();
    await this.#exporter.stop();
    await this.#pruner.close();
  }

  /** Writes the rewrite that is due, and starts no other. */
  async #quieten(): Promise<void> {
    if (this.#due) void this.#rewrite();
    this.#live = false;
    await this.#writes.settled();
  }

  #rewrite(): Promise<void> {
    if (!this.#live) return this.#writes.settled();
    clearTimeout(this.#due);
    [this.#due, this.#writtenAt] = [undefined, performance.now()];
    return this.#writes.run(async () => {
      const exporting = this.options.exportsAtEnd ? undefined : this.#newest;
      if (exporting) await this.#exporter.prepare(this.#setup(exporting));
      await this.#writeDiagnostics();
      await this.#write(this.#draft({ status: 'running' }));
      if (exporting && this.#live) this.#exporter.wake();
    });
  }

  async #writeDiagnostics(): Promise<void> {
    const diagnostics = this.#newest?.progress.diagnostics;
    if (!diagnostics || diagnostics === this.#diagnostics) return;
    try {
      await diagnosticsFile.write(join(this.options.path, DIAGNOSTICS_FILE), diagnostics);
      this.#diagnostics = diagnostics;
    } catch (error) {
      this.options.log.debug(`${DIAGNOSTICS_FILE} is out of date: ${messageOf(error)}`);
    }
  }

  async #write(manifest: Manifest): Promise<void> {
    const { path, checkpoints, log } = this.options;
    // Before the first wait, during which more rounds may come.
    const named = new Set(this.#named().map(({ round }) => round));
    const spare = spareRounds(this.#newest?.progress, checkpoints.rounds, named);
    try {
      await writeManifest(path, manifest);
    } catch (error) {
      if (!this.#outdated || manifest.done_flag) log.warn(`${MANIFEST_FILE} is out of date: ${messageOf(error)}`);
      this.#outdated = true;
      return;
    }
    [this.manifest, this.#outdated] = [manifest, false];
    void this.watchers.tell((watcher) => watcher.published?.(manifest));
    this.#pruner.published(named, spare);
  }

  #draft(ending: Ending): Manifest {
    const { path, job, checkpoints } = this.options;
    return {
      ...commonManifestOf({ path, job, run: this.options.run() }, ending),
      ...RUN_FILES,
      ...laterFilesIn(path),
      positive_class: this.#newest && positiveClassOf(this.#newest.meta.schema),
      best_by: { ...this.#ranking, source: this.#newest?.progress.best.source ?? 'none' },
      default_model: isValidated(this.#newest?.progress) ? 'best' : 'last_1',
      models: entriesOf(this.#named(), checkpoints, this.#exporter),
      ...this.#borrowed,
    };
  }

  #named(): NamedModel[] {
    return namedModels(this.#newest?.progress, this.options.checkpoints, this.#exporter, this.#ranking.measure);
  }

  #setup({ meta, progress }: Newest): ServingSetup {
    const { threshold } = isValidated(progress) ? progress.best : progress.record;
    return { meta, threshold, registry: this.options.registry, trainerPredicts: this.options.run().trainer_predicts };
  }
}
