import { appendFileSync, createReadStream } from 'node:fs';
import { open, truncate } from 'node:fs/promises';
import { dirname, join } from 'node:path';
import { z } from 'zod';
import { fileError, JsonFormat, makeFolder, OWNER_ONLY_FILE, removeTempFiles, systemCode } from '#core';
import type { TrackedPoint } from './tracker.js';

/** The folder, in a run's own, that the trackers are fed from. */
export const TRACKING = 'tracking';

const NEWLINE = 10;
/** What is read, parsed and handed on between two turns of the event loop. */
const PIECE_BYTES = 1 << 16;

const journalFile = new JsonFormat(1, z.object({ run: z.string(), revision: z.int() }));

/** A place between two points. */
export interface JournalPosition {
  readonly points: number;
  readonly offset: number;
}

const START: JournalPosition = { points: 0, offset: 0 };

/**
 * A run's points on the disk, a line each. Trackers read from here at their own pace, so one that is down costs no
 * memory, and a point that is sent twice is the same both times.
 */
export class Journal<Point extends TrackedPoint = TrackedPoint> {
  revision = 0;
  last: Point | undefined;
  #end = START;
  #flushedTo = 0;
  readonly #path: string;

  private constructor(
    folder: string,
    private readonly run: string,
  ) {
    this.#path = join(folder, TRACKING, 'points.jsonl');
  }

  /** Call it only under the folder's lock. What a crash tore is cut off, and so is another run's journal. */
  static async open<Point extends TrackedPoint>(folder: string, run: string): Promise<Journal<Point>> {
    const journal = new Journal<Point>(folder, run);
    await makeFolder(join(folder, TRACKING));
    await removeTempFiles(join(folder, TRACKING));
    await journal.#recover().catch((error: unknown) => {
      throw fileError('folder', journal.#path, error);
    });
    return journal;
  }

  get length(): number {
    return this.#end.points;
  }

  /** If this throws, part of a line may be left, which `cut` or the next `open` removes. */
  append(points: readonly Point[]): void {
    const bytes = Buffer.from(points.map((point) => `${JSON.stringify(point)}\n`).join(''));
    try {
      appendFileSync(this.#path, bytes, { mode: OWNER_ONLY_FILE });
    } catch (error) {
      throw fileError('folder', this.#path, error);
    }
    this.#end = { points: this.#end.points + points.length, offset: this.#end.offset + bytes.length };
    this.last = points.at(-1) ?? this.last;
  }

  /** Keeps only the first `count` points. */
  async cut(count: number): Promise<void> {
    if (count < this.length) {
      await this.#revise();
      await this.#scan(count);
    }
    await truncate(this.#path, this.#end.offset);
  }

  /** The place after `count` points. */
  async seek(count: number): Promise<JournalPosition> {
    if (count >= this.length) return this.#end;
    let { points, offset } = START;
    for await (const lines of this.#lines(0, this.#end.offset)) {
      for (const line of lines) {
        if (points === count) return { points, offset };
        [points, offset] = [points + 1, offset + line.length + 1];
      }
    }
    return { points, offset };
  }

  /** The points that follow `from` now, in pieces. They are flushed first, so no power cut leaves a tracker ahead. */
  async *read(from = START): AsyncGenerator<{ points: Point[]; next: JournalPosition }> {
    const { offset: end } = this.#end;
    if (end > this.#flushedTo) {
      const file = await open(this.#path, 'r+');
      await file.datasync().finally(() => file.close());
      this.#flushedTo = end;
    }
    let next = from;
    for await (const lines of this.#lines(from.offset, end)) {
      const offset = lines.reduce((sum, line) => sum + line.length + 1, next.offset);
      next = { points: next.points + lines.length, offset };
      yield { points: lines.map((line) => JSON.parse(line.toString()) as Point), next };
    }
  }

  async #recover(): Promise<void> {
    const saved = await journalFile.read(this.#headerPath);
    this.revision = saved?.revision ?? 0;
    const ours = saved?.run === this.run;
    const sound = ours && (await this.#scan(Infinity));
    // Until the header names this run, nothing in the file counts.
    if (!ours) await (await open(this.#path, 'w', OWNER_ONLY_FILE)).close();
    if (!sound) await this.#revise();
    appendFileSync(this.#path, '', { mode: OWNER_ONLY_FILE });
    await truncate(this.#path, this.#end.offset);
  }

  /** Finds the end of the first `count` points. False if the file is gone or has a damaged line. */
  async #scan(count: number): Promise<boolean> {
    [this.#end, this.last, this.#flushedTo] = [START, undefined, 0];
    try {
      for await (const lines of this.#lines(0, Infinity)) {
        for (const line of lines) {
          if (this.length === count) return true;
          this.last = JSON.parse(line.toString()) as Point;
          this.#end = { points: this.length + 1, offset: this.#end.offset + line.length + 1 };
        }
      }
      return true;
    } catch (error) {
      if (error instanceof SyntaxError || systemCode(error) === 'ENOENT') return false;
      throw error;
    }
  }

  async #revise(): Promise<void> {
    // The time, so that it also rises when the folder's earlier journal has been deleted.
    this.revision = Math.max(Date.now(), this.revision + 1);
    await journalFile.write(this.#headerPath, { run: this.run, revision: this.revision });
  }

  get #headerPath(): string {
    return join(dirname(this.#path), 'journal.json');
  }

  async *#lines(start: number, end: number): AsyncGenerator<Buffer[]> {
    if (start >= end) return;
    let rest: Buffer = Buffer.alloc(0);
    for await (const piece of createReadStream(this.#path, { start, end: end - 1, highWaterMark: PIECE_BYTES })) {
      rest = Buffer.concat([rest, piece as Buffer]);
      const lines: Buffer[] = [];
      for (let at = rest.indexOf(NEWLINE); at >= 0; at = rest.indexOf(NEWLINE)) {
        lines.push(rest.subarray(0, at));
        rest = rest.subarray(at + 1);
      }
      if (lines.length > 0) yield lines;
    }
  }
}
