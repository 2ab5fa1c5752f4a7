import { appendFile, mkdir, readFile, truncate } from 'node:fs/promises';
import { join } from 'node:path';
import { fileError, namesIn, OWNER_ONLY_FILE, OWNER_ONLY_FOLDER } from '#core';
import type { TrackedPoint, TrackedRun, Tracker, TrackerSession } from '../tracker.js';
import { pointRecord, restartRecord, soundRecords, versionRecord } from './events.js';

/** A resumed run checks its newest file whole, so files stay small. */
const FILE_BYTES = 16 << 20;
/** The run's revision, and how many points come before the file. TensorBoard reads files in the order of their names. */
const FILE_NAME = /^events\.out\.tfevents\.(\d+)\.entente\.(\d+)$/;

export const tensorBoard: Tracker = {
  label: 'TensorBoard',
  flags: ['--tensorboard'],
  open: (run) => EventFiles.open(run),
};

/**
 * A run's `tensorboard/`, with one record for each point. The bytes follow from the points alone, so a record that a
 * crash tore is written again just as it began, and a reader that had got halfway through it reads on.
 */
class EventFiles implements TrackerSession {
  held = 0;
  #file = { after: 0, bytes: 0 };

  private constructor(
    private readonly folder: string,
    private readonly revision: number,
  ) {}

  static async open(run: TrackedRun): Promise<EventFiles> {
    const files = new EventFiles(join(run.folder, 'tensorboard'), run.revision);
    await files.#recover().catch(files.#explain);
    return files;
  }

  async add(points: readonly TrackedPoint[]): Promise<void> {
    if (this.#file.bytes >= FILE_BYTES) this.#file = { after: this.held, bytes: 0 };
    const bytes = Buffer.concat([...(this.#file.bytes === 0 ? this.#preamble : []), ...points.map(pointRecord)]);
    await appendFile(this.#path, bytes, { mode: OWNER_ONLY_FILE }).catch(this.#explain);
    this.#file.bytes += bytes.length;
    this.held += points.length;
  }

  async #recover(): Promise<void> {
    await mkdir(this.folder, { recursive: true, mode: OWNER_ONLY_FOLDER });
    const starts: number[] = [];
    for (const name of await namesIn(this.folder)) {
      const [, revision, after] = FILE_NAME.exec(name) ?? [];
      if (Number(revision) === this.revision) starts.push(Number(after));
      // Not deleted: TensorBoard's Python loader never gets past a file that vanishes while it is reading it.
      else if (revision !== undefined) await truncate(join(this.folder, name));
    }
    if (starts.length === 0) return;
    this.#file.after = Math.max(...starts);
    const { count, bytes } = soundRecords(await readFile(this.#path));
    const points = Math.max(0, count - this.#preamble.length);
    this.#file.bytes = points > 0 ? bytes : 0;
    this.held = this.#file.after + points;
    await truncate(this.#path, this.#file.bytes);
  }

  get #preamble(): Buffer[] {
    return [versionRecord(this.revision), ...(this.#file.after === 0 ? [restartRecord(this.revision)] : [])];
  }

  get #path(): string {
    const after = String(this.#file.after).padStart(12, '0');
    return join(this.folder, `events.out.tfevents.${this.revision}.entente.${after}`);
  }

  readonly #explain = (error: unknown): never => {
    throw fileError('folder', this.folder, error);
  };
}
