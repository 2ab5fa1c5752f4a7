import type { Readable } from 'node:stream';
import { printable, type Logger } from '#core';

const MOST_LOGGED_LINES = 200;
const LONGEST_LINE = 500;
const [TAIL_LINES, TAIL_CHARACTERS] = [20, 8000];

/** What a script prints. It goes to the party's own log, so much for each task, and its last lines are kept for errors. */
export class ScriptOutput {
  #tail = '';
  #logged = 0;
  #isCut = false;

  constructor(private readonly log: Logger) {}

  follow(stream: Readable): void {
    let unfinished = '';
    stream.setEncoding('utf8').on('data', (text: string) => {
      this.#tail = (this.#tail + text.slice(-TAIL_CHARACTERS)).slice(-TAIL_CHARACTERS);
      if (this.#logged > MOST_LOGGED_LINES) return;
      const lines = (unfinished + text).split('\n');
      unfinished = shown(lines.pop()!);
      for (const line of lines) this.#logLine(shown(line));
    });
  }

  beginTask(): void {
    this.#logged = 0;
  }

  /** For the end of a message. Empty if it has printed nothing. */
  lastLines(): string {
    const lines = this.#tail
      .split('\n')
      .map(shown)
      .filter((line) => line.trim() !== '');
    const quoted = lines.slice(-TAIL_LINES).map((line) => `\n  | ${printable(line)}`);
    return quoted.length > 0 ? `\nIts last lines, which stay at this party:${quoted.join('')}` : '';
  }

  #logLine(line: string): void {
    if (line.trim() === '') return;
    if (++this.#logged <= MOST_LOGGED_LINES) this.log.info(`script: ${printable(line)}`);
    else if (!this.#isCut) {
      this.#isCut = true;
      this.log.warn(
        `The script prints more than ${MOST_LOGGED_LINES} lines for a task, and the rest are left out. To keep them, send them to a file in --run.`,
      );
    }
  }
}

/** A progress bar draws itself anew after each carriage return. */
function shown(line: string): string {
  const whole = line.endsWith('\r') ? line.slice(0, -1) : line;
  return whole.slice(whole.lastIndexOf('\r') + 1).slice(0, LONGEST_LINE);
}
