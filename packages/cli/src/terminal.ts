import { Writable } from 'node:stream';
import { createLogger, loggerFrom, type LogFields, type Logger } from '#core';
import type { GlobalOptions } from './context.js';

const BAR_CELLS = 20;
const REDRAW_MS = 50;
const CLEAR_LINE = '\r\x1b[K';

export interface Terminal {
  readonly log: Logger;
  readonly print: (text: string) => void;
  /** Leaves the bar as it stands, and moves below it. */
  endBar(): void;
}

/** On a terminal, rounds move a bar that stays under the other messages. Anywhere else each is a line. */
export function openTerminal({ logLevel: level, logFormat: format }: GlobalOptions): Terminal {
  const { stderr, stdout } = process;
  const animated = stderr.isTTY && format === 'text' && level === 'info' && process.env.TERM !== 'dumb';
  let bar = '';
  let drawnAt = -Infinity;
  let redraw: NodeJS.Timeout | undefined;
  const draw = (): void => {
    clearTimeout(redraw);
    [redraw, drawnAt] = [undefined, performance.now()];
    stderr.write(CLEAR_LINE + bar.slice(0, (stderr.columns || 80) - 1));
  };
  const endBar = (): void => {
    if (bar === '') return;
    draw();
    stderr.write('\n');
    bar = '';
  };
  const print = (text: string): void => {
    endBar();
    stdout.write(`${text}\n`);
  };
  if (!animated) return { log: createLogger({ level, format }), print, endBar };

  const stream = new Writable({
    write(line: Buffer, _, done) {
      stderr.write(CLEAR_LINE + line.toString());
      draw();
      done();
    },
  });
  const lines = createLogger({ level, stream });
  let caption = '';
  const log = loggerFrom((entryLevel, message, fields = {}) => {
    const share = shareDone(fields);
    if (share === undefined) {
      lines[entryLevel](message, fields);
      return;
    }
    if (fields.event === 'round' || caption === '') caption = message;
    const cells = Math.round(share * BAR_CELLS);
    bar = `${'█'.repeat(cells)}${'░'.repeat(BAR_CELLS - cells)} ${String(Math.floor(share * 100)).padStart(3)}% ${caption}`;
    if (performance.now() - drawnAt >= REDRAW_MS) draw();
    else redraw ??= setTimeout(draw, REDRAW_MS);
  });
  return { log, print, endBar };
}

/** How much of the run an entry says is done, if it is about progress. */
function shareDone({ event, round, rounds, done = 1, total = 1 }: LogFields): number | undefined {
  if (event !== 'round' && event !== 'progress') return undefined;
  const share = (Number(round) - 1 + Number(done) / Number(total)) / Number(rounds);
  return Math.min(1, Math.max(0, share || 0));
}
