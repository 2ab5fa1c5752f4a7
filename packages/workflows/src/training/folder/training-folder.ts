import { join } from 'node:path';
import { EntenteError, quote, type Checkpoint, type Ending, type LogFields, type Logger, type Tensors } from '#core';
import { checkpointName, FrozenWeightsLost } from '#protocol';
import {
  claimRunFolder,
  endManifest,
  openRunLog,
  RUN_FILE,
  saveJob,
  settleRun,
  type Attest,
  type RunLog,
  type RunStore,
} from '#server';
import { predictionNote } from '#trainers';
import { nextAverage, type Average } from './average.js';
import { Checkpoints, type SaveOptions, type Survey } from './checkpoints.js';
import { History } from './history.js';
import { RUN_FILES, type Manifest } from './manifest.js';
import { isValidated, progressOf, type Progress } from './progress.js';
import { Publisher, type PublisherOptions } from './publisher.js';
import { lacksCheckpoint, lostCheckpointError, readRecorded, setAside } from './recorded.js';
import { restoreFrozen } from './restore-frozen.js';
import { changeBetween, runFile, type Binding, type RunFile } from './run-file.js';
import type { FolderWatcher } from './watcher.js';

export interface TrainingFolderOptions extends Pick<PublisherOptions, 'path' | 'job' | 'registry' | 'exportsAtEnd'> {
  /** What the run is bound to, given what the folder says of an earlier start. */
  readonly bind: (saved: RunFile | undefined) => Promise<Binding>;
  /** Other folders that may hold the same frozen weights, which then take room only once. */
  readonly sharesWith?: readonly string[] | undefined;
  readonly log: Logger;
}

/** A round that is about to count. */
export interface RoundCommit extends Omit<SaveOptions, 'attest'> {
  readonly checkpoint: Checkpoint;
  readonly progress: Progress;
  /** For the audit log, which adds the model's digest. */
  readonly entry: { readonly message: string; readonly fields: LogFields };
}

interface Parts {
  readonly options: TrainingFolderOptions;
  readonly checkpoints: Checkpoints;
  readonly history: History;
  readonly runLog: RunLog;
  readonly unlock: () => void;
}

/** Everything that the server stores about one run. A round counts once its checkpoint is here. */
export class TrainingFolder implements RunStore<RoundCommit> {
  /** Writes to the run's log as well. */
  readonly log: Logger;
  readonly path: string;
  readonly checkpoints: Checkpoints;
  /** As of the newest checkpoint. */
  progress: Progress | undefined;
  /** Whether the process that had the folder before went without saying how the run ended. */
  wasInterrupted = false;
  readonly #publisher: Publisher;
  /** How an earlier server completed the run. Whatever happens to this one, which has nothing to train, that stands. */
  #completion: Ending | undefined;

  private constructor(
    private readonly parts: Parts,
    public run: RunFile,
    resumed: Checkpoint | undefined,
  ) {
    const { options, checkpoints } = parts;
    this.log = parts.runLog.log;
    this.path = options.path;
    this.checkpoints = checkpoints;
    const newest = resumed && { meta: resumed.meta, progress: progressOf(resumed) };
    this.progress = newest?.progress;
    this.#publisher = new Publisher({ ...options, checkpoints, log: this.log, run: () => this.run }, newest);
  }

  /** Locks the folder, and starts a run in it or returns the checkpoint to go on from. */
  static async open(
    options: TrainingFolderOptions,
  ): Promise<{ folder: TrainingFolder; resumed: Checkpoint | undefined }> {
    const { path, job } = options;
    const unlock = await claimRunFolder(path, job);
    let runLog: RunLog | undefined;
    let history: History | undefined;
    try {
      // Every refusal comes before the first change.
      const recorded = await readRecorded(path);
      if (await lacksCheckpoint(path, recorded)) throw lostCheckpointError(path, recorded);
      const checkpoints = await Checkpoints.open(path, options.sharesWith);
      const hasSteps = checkpoints.rounds.length > 0;
      const run = await settleRun({ path, format: runFile, hasSteps, bind: options.bind, compare: changeBetween });
      const { survey, restored } = await surveyRestoring(checkpoints, options);
      const resumed = survey.sound;
      if (resumed && (resumed.runId !== run.run_id || resumed.party !== undefined)) {
        throw new EntenteError('folder', `The newest checkpoint in ${path} is not this server's. Move it elsewhere.`);
      }
      if (!resumed && (recorded.round ?? 0) > 1) throw lostCheckpointError(path, recorded);
      runLog = openRunLog(path, options.log);
      if (restored)
        runLog.log.warn(`${restored} was missing or damaged. The same frozen weights were made again from the job.`);
      const last = resumed?.round ?? -1;
      if ((recorded.round ?? -1) > last || (await History.passes(join(path, RUN_FILES.history), last))) {
        runLog.log.warn(`The results that no sound checkpoint bears out are kept in ${await setAside(path, last)}.`);
      }
      await checkpoints.fallBack(survey, runLog.log);
      await saveJob(path, job);
      history = await History.open(join(path, RUN_FILES.history), resumed && progressOf(resumed).record);
      const folder = new TrainingFolder({ options, checkpoints, history, runLog, unlock }, run, resumed);
      const finished = resumed !== undefined && (resumed.converged || resumed.round >= job.rounds);
      await folder.#takeOver(recorded.manifest, finished);
      return { folder, resumed };
    } catch (error) {
      if (error instanceof EntenteError && error.code === 'disk') {
        await endManifest(path, { status: 'stopped', reason: error.message });
      }
      await history?.close();
      await runLog?.close();
      unlock();
      throw error;
    }
  }

  get runId(): string {
    return this.run.run_id;
  }

  get hasSteps(): boolean {
    return this.progress !== undefined;
  }

  /** The last one that was written; undefined only if the disk has refused them all. */
  get manifest(): Manifest | undefined {
    return this.#publisher.manifest;
  }

  watch(watcher: FolderWatcher): void {
    this.#publisher.watchers.add(watcher);
  }

  /** Keeps a round's checkpoint and exports from being pruned, until the function that it returns is called. */
  keep(round: number): () => void {
    return this.#publisher.keep(round);
  }

  /** The moving average with the next round's weights in it, for `commit`. Between rounds it is only on the disk. */
  async averageWith(weights: Tensors, frozen?: ReadonlySet<string>): Promise<Average | undefined> {
    const { ema } = this.parts.options.job;
    if (!ema) return undefined;
    const before = this.progress && (await this.checkpoints.averageOf(this.progress.record.round));
    return nextAverage(before, weights, { decay: ema.decay, frozen });
  }

  /** Makes a round count. */
  async commit({ checkpoint, progress, frozen, average, entry }: RoundCommit, attest: Attest): Promise<void> {
    const options = { frozen, average, attest: (model: string) => attest(entry.message, { ...entry.fields, model }) };
    await this.parts.history.flushed;
    const note = predictionNote(checkpoint.meta, this.parts.options.registry, this.run.trainer_predicts);
    await this.checkpoints.save({ ...checkpoint, notes: { ...checkpoint.notes, ...note } }, options);
    [this.progress, this.#completion] = [progress, undefined];
    try {
      await this.parts.history.append(progress.record);
    } finally {
      this.#publisher.committed({ meta: checkpoint.meta, progress });
    }
    const round = { record: progress.record, checkpoint, file: checkpointName(checkpoint.round) };
    void this.#publisher.watchers.tell((watcher) => watcher.committed?.(round));
  }

  noteDelivery(delivered: NonNullable<RunFile['delivered']>): Promise<void> {
    return this.#note({ delivered });
  }

  /** Before any round. Within one run, sums of mended data would be retakes, whose secret weights skew the scaling. */
  abandon(): Promise<void> {
    return this.#note({ abandoned: true });
  }

  /** Records what the parties say of a trainer that the server lacks, since the exports depend on it. */
  noteTrainer({ predicts }: { predicts: boolean }): Promise<void> {
    return this.#note({ trainer_predicts: predicts });
  }

  /** Has the last manifest name the models of the concluded run in a subfolder, such as a search's winner. */
  listModelsOf(subfolder: string): Promise<void> {
    return this.#publisher.listModelsOf(subfolder);
  }

  /** Records how the run ended, as far as the disk allows, once its exports are complete. */
  async conclude(given: Ending): Promise<void> {
    const ending = given.status === 'completed' ? { reason: this.progress?.record.stop_reason, ...given } : given;
    const { status, reason } = ending;
    const { best_by: measure } = this.parts.options.job;
    const subject = this.#completion && status !== 'completed' ? 'run is complete, but this server' : 'run';
    const kept = status === 'completed' ? undefined : this.describeKept();
    this.parts.runLog.fileOnly.info([`The ${subject} ${status}.`, reason, kept].filter(Boolean).join(' '));
    // A run without any validation has said so at its start.
    if (
      status === 'completed' &&
      measure !== 'loss' &&
      isValidated(this.progress) &&
      this.progress?.best.source === 'none'
    ) {
      this.log.warn(`No round has the measure ${quote(measure)} that best_by names, so the last stands for the best.`);
    }
    await this.#publisher.conclude(this.#completion ?? ending);
  }

  /** A sentence for whoever is told that the run did not complete, if there is such a model. */
  describeKept(): string | undefined {
    return this.progress && `The server keeps its last good model, of round ${this.progress.record.round}.`;
  }

  async close(): Promise<void> {
    await this.#publisher.close();
    await this.parts.history.close();
    await this.parts.runLog.close();
    this.parts.unlock();
  }

  async #note(facts: Partial<RunFile>): Promise<void> {
    await this.parts.history.flushed;
    this.run = { ...this.run, ...facts };
    await runFile.write(join(this.path, RUN_FILE), this.run);
  }

  /** The manifest follows from the checkpoints, so one that was not `found` sound is just written again. */
  async #takeOver(found: Manifest | undefined, finished: boolean): Promise<void> {
    const earlier = found?.run_id === this.run.run_id ? found : undefined;
    this.wasInterrupted = earlier?.status === 'running';
    if (finished && earlier?.status === 'completed') this.#completion = earlier;
    await this.#publisher.start(this.#completion);
  }
}

/** Every round needs the one file of frozen weights, so falling back does not help if it is lost. */
async function surveyRestoring(
  checkpoints: Checkpoints,
  options: TrainingFolderOptions,
): Promise<{ survey: Survey; restored?: string }> {
  const wanted = { needsAverage: options.job.ema !== undefined };
  try {
    return { survey: await checkpoints.survey(wanted) };
  } catch (error) {
    if (!(error instanceof FrozenWeightsLost && (await restoreFrozen(error, checkpoints.frozen, options)))) throw error;
    return { survey: await checkpoints.survey(wanted), restored: error.file };
  }
}
