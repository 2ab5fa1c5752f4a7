import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import {
  checkpointName,
  claimFolder,
  EntenteError,
  messageOf,
  VERSION,
  writeAtomic,
  type Checkpoint,
  type Job,
  type Logger,
} from '#core';
import { Checkpoints } from './checkpoints.js';
import { History } from './history.js';
import {
  laterFilesIn,
  MANIFEST_FILE,
  manifestFile,
  RUN_FILES,
  type Ending,
  type Manifest,
  type ModelEntry,
} from './manifest.js';
import { progressOf, type Progress } from './progress.js';
import { changeBetween, changedJobError, RUN_FILE, runFile, type RunFile } from './run-file.js';
import { openRunLog, type RunLog } from './run-log.js';
import { Watchers, type FolderWatcher } from './watcher.js';

/** The manifest is rewritten at most this often. */
const TIDY_MS = 100;

export type { Ending };

export interface RunFolderOptions {
  readonly path: string;
  readonly job: Job;
  /** What the run is bound to, given what the folder says of an earlier start. */
  readonly bind: (saved: RunFile | undefined) => Promise<Pick<RunFile, 'job' | 'plugins' | 'warm_start'>>;
  readonly log: Logger;
}

interface Parts {
  readonly options: RunFolderOptions;
  readonly checkpoints: Checkpoints;
  readonly history: History;
  readonly runLog: RunLog;
  readonly unlock: () => void;
}

/** Everything that the server stores about one run. A round counts once its checkpoint is here. */
export class RunFolder {
  /** Writes to the run's log as well. */
  readonly log: Logger;
  readonly path: string;
  readonly checkpoints: Checkpoints;
  readonly #watchers: Watchers;
  readonly #held: number[] = [];
  #tidying: Promise<void> = Promise.resolve();
  #tidyingDue: NodeJS.Timeout | undefined;
  #tidiedAt = -Infinity;

  private constructor(
    private readonly parts: Parts,
    public run: RunFile,
    /** As of the newest checkpoint. */
    public progress: Progress | undefined,
  ) {
    this.log = parts.runLog.log;
    this.path = parts.options.path;
    this.checkpoints = parts.checkpoints;
    this.#watchers = new Watchers(this.log);
  }

  /** Locks the folder, and starts a run in it or returns the checkpoint to go on from. */
  static async open(options: RunFolderOptions): Promise<{ folder: RunFolder; resumed: Checkpoint | undefined }> {
    const { path, job } = options;
    const unlock = await claimFolder(path, { marker: RUN_FILE, noun: 'a run folder' });
    let runLog: RunLog | undefined;
    try {
      const checkpoints = await Checkpoints.open(path);
      const run = await settleRun(options, checkpoints.rounds.length > 0);
      runLog = openRunLog(join(path, RUN_FILES.train_log), options.log);
      const resumed = await checkpoints.recover(runLog.log);
      if (resumed && (resumed.runId !== run.run_id || resumed.party !== undefined)) {
        throw new EntenteError('folder', `The newest checkpoint in ${path} is not this server's. Move it elsewhere.`);
      }
      const progress = resumed && progressOf(resumed);
      await writeAtomic(join(path, RUN_FILES.config), `${JSON.stringify(job, null, 2)}\n`);
      const history = await History.open(join(path, RUN_FILES.history), progress?.record);
      const folder = new RunFolder({ options, checkpoints, history, runLog, unlock }, run, progress);
      await folder.#tidy(folder.#manifest({ status: 'running' }));
      return { folder, resumed };
    } catch (error) {
      await runLog?.close();
      unlock();
      throw error;
    }
  }

  watch(watcher: FolderWatcher): void {
    this.#watchers.add(watcher);
  }

  /** Keeps a round's checkpoint and exports from being pruned, until the function that it returns is called. */
  keep(round: number): () => void {
    let held = this.#held.push(round) > 0;
    return () => {
      if (held) this.#held.splice(this.#held.indexOf(round), 1);
      held = false;
    };
  }

  /** Makes a round count. */
  async commit(checkpoint: Checkpoint, progress: Progress): Promise<void> {
    await this.parts.history.flushed;
    await this.checkpoints.save(checkpoint);
    this.progress = progress;
    await this.parts.history.append(progress.record);
    this.#tidySoon();
    const round = { record: progress.record, checkpoint, file: checkpointName(checkpoint.round) };
    void this.#watchers.tell((watcher) => watcher.committed?.(round));
  }

  async noteDelivery(delivered: NonNullable<RunFile['delivered']>): Promise<void> {
    await this.parts.history.flushed;
    this.run = { ...this.run, delivered };
    await runFile.write(join(this.path, RUN_FILE), this.run);
  }

  /** Records how the run ended, as far as the disk allows. */
  async conclude(ending: Ending): Promise<void> {
    this.parts.runLog.fileOnly.info(`The run ${ending.status}.${ending.reason ? ` ${ending.reason}` : ''}`);
    await this.#stopTidying();
    const draft = this.#manifest(ending);
    await this.#watchers.tell((watcher) => watcher.concluding?.(draft));
    const manifest = { ...draft, ...laterFilesIn(this.path) };
    await this.#tidy(manifest);
    await this.#watchers.tell((watcher) => watcher.concluded?.(manifest));
  }

  async close(): Promise<void> {
    await this.#stopTidying();
    await this.parts.history.close();
    await this.parts.runLog.close();
    this.parts.unlock();
  }

  /** No round waits for the manifest, and rounds that outpace it share one rewrite. */
  #tidySoon(): void {
    const due = (): void => {
      [this.#tidyingDue, this.#tidiedAt] = [undefined, performance.now()];
      this.#tidying = this.#tidying.then(() => this.#tidy(this.#manifest({ status: 'running' })));
    };
    this.#tidyingDue ??= setTimeout(due, Math.max(0, this.#tidiedAt + TIDY_MS - performance.now()));
  }

  async #stopTidying(): Promise<void> {
    clearTimeout(this.#tidyingDue);
    await this.#tidying;
  }

  #manifest(ending: Ending): Manifest {
    const { rounds } = this.checkpoints;
    const best = rounds.find((round) => round === this.progress?.best.round);
    const entry = (round: number): ModelEntry => ({
      round,
      score: null,
      checkpoint: checkpointName(round),
      export: 'pending',
      onnx: null,
      inference_config: null,
    });
    const last = rounds
      .slice(0, this.parts.options.job.keep_last)
      .map((round, age) => [`last_${age + 1}`, entry(round)] as const);
    const running = ending.status === 'running';
    return {
      run_id: this.run.run_id,
      model_name: '',
      description: '',
      entente_version: VERSION,
      ...ending,
      done_flag: !running,
      start_time: this.run.start_time,
      end_time: running ? undefined : new Date().toISOString(),
      ...RUN_FILES,
      ...laterFilesIn(this.path),
      models: Object.fromEntries(best === undefined ? last : [['best', entry(best)] as const, ...last]),
    };
  }

  /** Rewrites the manifest, and only then deletes the checkpoints that it no longer names. */
  async #tidy(manifest: Manifest): Promise<void> {
    const { rounds } = this.checkpoints;
    // The checkpoint before the newest, and its best, are what a damaged one falls back to.
    const kept = [...Object.values(manifest.models).map(({ round }) => round), rounds[1], this.progress?.earlier_best];
    try {
      await manifestFile.write(join(this.path, MANIFEST_FILE), manifest, { durable: manifest.done_flag });
      void this.#watchers.tell((watcher) => watcher.published?.(manifest));
      await this.checkpoints.remove(rounds.filter((round) => !kept.includes(round) && !this.#held.includes(round)));
    } catch (error) {
      this.log.warn(`${MANIFEST_FILE} is out of date: ${messageOf(error)}`);
    }
  }
}

/** Until a round has finished there is nothing to lose, so a mended job may take the folder over. */
async function settleRun({ path, bind }: RunFolderOptions, hasRounds: boolean): Promise<RunFile> {
  const saved = await runFile.read(join(path, RUN_FILE));
  const wanted = await bind(hasRounds ? saved : undefined);
  const change = saved && changeBetween(saved, wanted);
  if (saved && change === undefined) return saved;
  if (change !== undefined && hasRounds) throw changedJobError(path, change);
  const run = { run_id: randomBytes(8).toString('hex'), start_time: new Date().toISOString(), ...wanted };
  await runFile.write(join(path, RUN_FILE), run);
  return run;
}
