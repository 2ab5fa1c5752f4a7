import { createRequire } from 'node:module';
import type { Writable } from 'node:stream';
import type Winston from 'winston';
import { z } from 'zod';
import { checkOptions, OPTIONAL } from './options.js';
import { printable } from './text.js';

/** Facts that go with a log entry, for programs that read the log. */
export type LogFields = Readonly<Record<string, unknown>>;

/** Where Entente says what it is doing. A winston logger and `console` both fit. */
export interface Logger {
  error(message: string, fields?: LogFields): unknown;
  warn(message: string, fields?: LogFields): unknown;
  info(message: string, fields?: LogFields): unknown;
  debug(message: string, fields?: LogFields): unknown;
}

/** How much a log entry matters. */
export type LogLevel = keyof Logger;

/** What `createLogger` writes, how and where. */
export interface LogOptions {
  /** `info` by default. */
  readonly level?: LogLevel;
  /** `text` is for people, `json` is one object a line, and `dated` is text with the time in front. */
  readonly format?: 'text' | 'dated' | 'json';
  /** Standard error by default. */
  readonly stream?: Writable;
}

const LEVEL_LABELS: Record<string, string> = { error: 'error: ', warn: 'warning: ' };

function asText({ level, message }: Winston.Logform.TransformableInfo): string {
  // Further lines are indented, so that text from a peer cannot pose as an entry of its own.
  return (LEVEL_LABELS[level] ?? '') + String(message).split('\n').map(printable).join('\n  ');
}

type Formatters = typeof Winston.format;

const FORMATS = {
  text: ({ printf }: Formatters) => printf(asText),
  dated: ({ combine, printf, timestamp }: Formatters) =>
    combine(
      timestamp(),
      printf((entry) => `${String(entry.timestamp)} ${asText(entry)}`),
    ),
  json: ({ combine, json, timestamp }: Formatters) => combine(timestamp(), json()),
};

/** A logger that writes text to standard error, unless the options say otherwise. */
export function createLogger(options: LogOptions = {}): Logger {
  checkOptions('createLogger', options, {
    level: z.enum(['error', 'warn', 'info', 'debug']).optional(),
    format: z.enum(Object.keys(FORMATS)).optional(),
    stream: OPTIONAL.other,
  });
  const { level = 'info', format = 'text', stream = process.stderr } = options;
  // Its 80 files are loaded only by a process that writes a log, which a simulation's parties do not.
  const winston = createRequire(import.meta.url)('winston') as typeof Winston;
  const logger = winston.createLogger({
    level,
    format: FORMATS[format](winston.format),
    // eslint-disable-next-line @typescript-eslint/no-unsafe-class-instance-assignment -- winston types its transports as interfaces
    transports: [new winston.transports.Stream({ stream, eol: '\n' })],
  });
  // The object form keeps winston from reading a "%" in a user's text as a placeholder.
  return loggerFrom((level, message, fields) => {
    if (logger.isLevelEnabled(level)) logger.log({ ...fields, level, message });
  });
}

/** A logger that hands every entry to one function. */
export function loggerFrom(write: (level: LogLevel, message: string, fields?: LogFields) => void): Logger {
  return {
    error: (message, fields) => write('error', message, fields),
    warn: (message, fields) => write('warn', message, fields),
    info: (message, fields) => write('info', message, fields),
    debug: (message, fields) => write('debug', message, fields),
  };
}

export const SILENT: Logger = loggerFrom(() => undefined);
