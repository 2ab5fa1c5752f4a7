import { closeSync, fchmodSync, mkdirSync, openSync, readSync, statSync, writeSync } from 'node:fs';
import { dirname } from 'node:path';
import { EntenteError, fileError, messageOf, OWNER_ONLY_FILE, OWNER_ONLY_FOLDER, type Logger } from '#core';
import type { Profile, Span } from '#engine';

/** About 100 MB, which a browser still opens. */
const MOST_EVENTS = 750_000;
const FLUSH_MS = 1000;
const [OPENING, CLOSING] = ['{"displayTimeUnit":"ms","traceEvents":[', '\n]}\n'];

interface Lane {
  readonly ids: { readonly pid: number; readonly tid: number };
  /** In microseconds. */
  ended: number | undefined;
}

/**
 * A profile in Chrome's trace event format, with a process for each party and a thread for each of its lanes. Each write
 * ends the file properly, so it opens while the run goes on and after a kill.
 */
export class TraceFile {
  readonly #descriptor: number;
  readonly #origin = Date.now();
  readonly #parties = new Map<string, { pid: number; lanes: Map<string, Lane> }>();
  readonly #timer = setInterval(() => this.#flush(), FLUSH_MS).unref();
  #unwritten = OPENING;
  #position = 0;
  #events = 0;

  /** Throws if the file cannot be written, or is there and is no profile. */
  constructor(
    private readonly path: string,
    private readonly log: Logger,
  ) {
    try {
      mkdirSync(dirname(path), { recursive: true, mode: OWNER_ONLY_FOLDER });
      checkReplaceable(path);
      this.#descriptor = openSync(path, 'w', OWNER_ONLY_FILE);
      // An earlier trace keeps its mode.
      const stats = statSync(path);
      if (stats.isFile() && stats.mode & 0o077 && stats.uid === process.geteuid?.())
        fchmodSync(this.#descriptor, OWNER_ONLY_FILE);
    } catch (error) {
      clearInterval(this.#timer);
      throw fileError('usage', path, error);
    }
    this.#flush();
  }

  of(party: string): Profile {
    return { add: (span) => this.#add(party, span) };
  }

  close(): void {
    clearInterval(this.#timer);
    this.#flush();
    this.#events = Infinity;
    closeSync(this.#descriptor);
  }

  #add(party: string, { lane: laneName, name, idle, details, ...times }: Span): void {
    if (this.#events >= MOST_EVENTS) return;
    const lane = this.#lane(party, laneName);
    const micro = (time: number): number => Math.round((time - this.#origin) * 1000);
    // Clocks of other machines, and waiting for a turn, can make a span seem to begin before the last one has ended.
    const began = Math.max(micro(times.began), lane.ended ?? 0);
    const ended = Math.max(micro(times.ended), began);
    if (idle !== undefined && lane.ended !== undefined && began > lane.ended)
      this.#write({ name: idle, cat: 'wait', ph: 'X', ts: lane.ended, dur: began - lane.ended, ...lane.ids });
    this.#write({ name, cat: 'work', ph: 'X', ts: began, dur: ended - began, ...lane.ids, args: details });
    lane.ended = ended;
    if (this.#events >= MOST_EVENTS) this.log.warn(`The profile ${this.path} is full, and ends here.`);
  }

  #lane(party: string, name: string): Lane {
    const process = this.#parties.get(party) ?? { pid: this.#parties.size + 1, lanes: new Map<string, Lane>() };
    const { pid, lanes } = process;
    if (!this.#parties.has(party)) this.#write({ name: 'process_name', ph: 'M', pid, args: { name: party } });
    this.#parties.set(party, process);
    const lane = lanes.get(name) ?? { ids: { pid, tid: lanes.size + 1 }, ended: undefined };
    if (!lanes.has(name)) this.#write({ name: 'thread_name', ph: 'M', ...lane.ids, args: { name } });
    lanes.set(name, lane);
    return lane;
  }

  #write(event: object): void {
    this.#unwritten += `${this.#events++ === 0 ? '' : ','}\n${JSON.stringify(event)}`;
  }

  #flush(): void {
    if (this.#unwritten === '') return;
    const bytes = Buffer.from(this.#unwritten + CLOSING);
    this.#unwritten = '';
    try {
      for (let done = 0; done < bytes.length;)
        done += writeSync(this.#descriptor, bytes, done, bytes.length - done, this.#position + done);
      this.#position += bytes.length - CLOSING.length;
    } catch (error) {
      this.#events = Infinity;
      this.log.warn(`The profile ${this.path} is cut short: ${messageOf(error)}`);
    }
  }
}

/** The command that resumes a run names the same profile, so that is replaced. Any other file may be the user's data. */
function checkReplaceable(path: string): void {
  const existing = statSync(path, { throwIfNoEntry: false });
  if (!existing?.isFile() || existing.size === 0) return;
  const [head, file] = [Buffer.alloc(OPENING.length), openSync(path, 'r')];
  try {
    readSync(file, head);
  } finally {
    closeSync(file);
  }
  if (head.toString() !== OPENING)
    throw new EntenteError('usage', `${path} already exists, and is not a profile. Give --profile another file.`);
}
