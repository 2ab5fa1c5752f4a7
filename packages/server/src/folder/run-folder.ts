import { randomBytes } from 'node:crypto';
import { join } from 'node:path';
import {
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
import { MANIFEST_FILE, manifestFile, modelEntries, type Manifest } from './manifest.js';
import { progressOf, type Progress } from './progress.js';
import { changeBetween, changedJobError, RUN_FILE, runFile, type RunFile } from './run-file.js';
import { openRunLog, type RunLog } from './run-log.js';

const FILES = { config: 'job.json', train_log: 'train.log', history: 'history.jsonl' };
/** The manifest is rewritten at most this often. */
const TIDY_MS = 100;

export type Ending = Pick<Manifest, 'status' | 'reason'>;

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
  }

  /** Locks the folder, and starts a run in it or returns the checkpoint to go on from. */
  static async open(options: RunFolderOptions): Promise<{ folder: RunFolder; resumed: Checkpoint | undefined }> {
    const { path, job } = options;
    const unlock = await claimFolder(path, { marker: RUN_FILE, noun: 'a run folder' });
    let runLog: RunLog | undefined;
    try {
      const checkpoints = await Checkpoints.open(path);
      const run = await settleRun(options, checkpoints.rounds.length > 0);
      runLog = openRunLog(join(path, FILES.train_log), options.log);
      const resumed = await checkpoints.recover(runLog.log);
      if (resumed && (resumed.runId !== run.run_id || resumed.party !== undefined)) {
        throw new EntenteError('folder', `The newest checkpoint in ${path} is not this server's. Move it elsewhere.`);
      }
      const progress = resumed && progressOf(resumed);
      await writeAtomic(join(path, FILES.config), `${JSON.stringify(job, null, 2)}\n`);
      const history = await History.open(join(path, FILES.history), progress?.record);
      const folder = new RunFolder({ options, checkpoints, history, runLog, unlock }, run, progress);
      await folder.#tidy({ status: 'running' });
      return { folder, resumed };
    } catch (error) {
      await runLog?.close();
      unlock();
      throw error;
    }
  }

  /** Makes a round count. */
  async commit(checkpoint: Checkpoint, progress: Progress): Promise<void> {
    await this.parts.history.flushed;
    await this.checkpoints.save(checkpoint);
    this.progress = progress;
    await this.parts.history.append(progress.record);
    this.#tidySoon();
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
    await this.#tidy(ending);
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
      this.#tidying = this.#tidying.then(() => this.#tidy({ status: 'running' }));
    };
    this.#tidyingDue ??= setTimeout(due, Math.max(0, this.#tidiedAt + TIDY_MS - performance.now()));
  }

  async #stopTidying(): Promise<void> {
    clearTimeout(this.#tidyingDue);
    await this.#tidying;
  }

  /** Rewrites the manifest, and only then deletes the checkpoints that it no longer names. */
  async #tidy(ending: Ending): Promise<void> {
    const { path, job } = this.parts.options;
    const { rounds } = this.checkpoints;
    const best = rounds.find((round) => round === this.progress?.best.round);
    const newest = rounds.slice(0, job.keep_last);
    // The checkpoint before the newest, and its best, are what a damaged one falls back to.
    const kept = [...newest, best, rounds[1], this.progress?.earlier_best];
    const running = ending.status === 'running';
    const manifest: Manifest = {
      run_id: this.run.run_id,
      entente_version: VERSION,
      ...ending,
      done_flag: !running,
      start_time: this.run.start_time,
      end_time: running ? undefined : new Date().toISOString(),
      ...FILES,
      models: modelEntries(newest, best),
    };
    try {
      await manifestFile.write(join(path, MANIFEST_FILE), manifest, { durable: !running });
      await this.checkpoints.remove(rounds.filter((round) => !kept.includes(round)));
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
