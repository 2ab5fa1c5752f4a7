import { readFile } from 'node:fs/promises';
import { basename, join, resolve } from 'node:path';
import { EntenteError, LEADERBOARD_FILE, leaderboardFile, MANIFEST_FILE, type JsonObject } from '#core';
import {
  CUT_SHORT,
  fileInMemory,
  filesOnDisk,
  Journal,
  type RunSource,
  type TrackedEnding,
  type TrackedFile,
  type TrackedRun,
} from '#tracking';
import { LEADERBOARD_CSV, WINNER_JOB } from '../../../search/server/search-file.js';
import { fileInside } from '../../folder/inside.js';
import { LATER_FILES, manifestFile, RUN_FILES, type Manifest } from '../../folder/manifest.js';
import type { TrainingFolder } from '../../folder/training-folder.js';
import { mendFromHistory } from './points.js';

/** Of the manifest's models, those that a tracker is given. */
const MODELS = ['best', 'last_1', 'ema'];

/** A run folder as its trackers see it. */
export class RunFeed implements RunSource {
  /** Set while the run goes on, when its checkpoints may be pruned. */
  folder: TrainingFolder | undefined;
  #holds = new Set<() => void>();

  private constructor(
    readonly path: string,
    readonly journal: Journal,
    public manifest: Manifest,
    private readonly job: JsonObject,
    private readonly parent: RunFeed | undefined,
  ) {}

  /** Call it only under the folder's lock. */
  static async open(path: string, parent?: RunFeed): Promise<RunFeed> {
    const manifest = await manifestFile.read(join(path, MANIFEST_FILE));
    if (!manifest) throw new EntenteError('folder', `${path} has no ${MANIFEST_FILE}. Run its command again.`);
    const job = JSON.parse(await readFile(join(path, RUN_FILES.config), 'utf8')) as JsonObject;
    const journal = await Journal.open(path, manifest.run_id);
    await mendFromHistory(journal, path);
    return new RunFeed(path, journal, manifest, job, parent);
  }

  get run(): TrackedRun {
    const { path: folder, manifest, job, parent } = this;
    const folderName = basename(resolve(folder));
    return {
      id: parent ? `${parent.manifest.run_id}/${folderName}/${manifest.run_id}` : manifest.run_id,
      name: parent ? `configuration ${folderName}` : manifest.model_name,
      description: manifest.description,
      folder,
      startTime: Date.parse(manifest.start_time),
      job,
      parent: parent?.run,
      revision: this.journal.revision,
    };
  }

  /** How the run has ended, once no server is at work on it. */
  async ending(): Promise<TrackedEnding> {
    const { status, reason, end_time: end, start_time: start, positive_class: positiveClass } = this.manifest;
    if (status === 'running') return { ...CUT_SHORT, time: this.journal.last?.time ?? Date.parse(start) };
    const winner = status === 'completed' ? await this.#winner() : undefined;
    return { status, reason, time: Date.parse(end ?? start), winner, positiveClass };
  }

  async #winner(): Promise<TrackedEnding['winner']> {
    const board = await leaderboardFile.read(join(this.path, LEADERBOARD_FILE)).catch(() => undefined);
    const entry = board?.configurations.find(({ configuration }) => configuration === board.summary.winner);
    return board && entry && { configuration: entry.configuration, measure: board.summary.measure, score: entry.score };
  }

  /** They make a run folder again, with fewer models. A search's many configurations send theirs only at their end. */
  async withFiles(use: (files: readonly TrackedFile[]) => Promise<void> | void): Promise<void> {
    const { manifest, folder } = this;
    if (this.parent && folder) return;
    const models = Object.entries(manifest.models).filter(([name]) => MODELS.includes(name));
    const holds = folder ? models.map(([, { round }]) => folder.keep(round)) : [];
    const release = (): void => holds.forEach((hold) => hold());
    this.#holds.add(release);
    try {
      const keys = Object.keys({ ...RUN_FILES, ...LATER_FILES }) as (keyof typeof RUN_FILES)[];
      const ofModels = models.flatMap(([, model]) => [
        model.checkpoint,
        model.frozen_weights,
        model.onnx,
        model.inference_config,
        model.ema,
      ]);
      const names = [...keys.map((key) => manifest[key]), LEADERBOARD_CSV, WINNER_JOB, ...ofModels];
      const shortened = { ...manifest, tensorboard_log: null, models: Object.fromEntries(models) };
      const files = filesOnDisk(
        this.path,
        names.filter(isPlainPath).filter((name) => fileInside(this.path, name)),
      );
      await use([...files, fileInMemory(MANIFEST_FILE, Buffer.from(manifestFile.text(shortened)))]);
    } finally {
      this.#holds.delete(release);
      release();
    }
  }

  /** Lets the last pruning take what an upload is still reading. */
  letGo(): void {
    for (const release of this.#holds) release();
    this.folder = undefined;
  }
}

/** A tracker stores a file under its name, which therefore must not climb. */
function isPlainPath(name: string | null | undefined): name is string {
  return typeof name === 'string' && !name.split(/[\\/]/).includes('..');
}
