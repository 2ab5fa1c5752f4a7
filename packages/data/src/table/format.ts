import { z } from 'zod';
import { parseSettings } from '#core';
import { orderOfFormat } from '../dates.js';
import { nameSetting } from '../declarations.js';
import { parseEdits, type Edits } from './edit-flags.js';

export const SEPARATOR_NAMES = { tab: '\t', semicolon: ';', pipe: '|', comma: ',', space: ' ' } as const;

const separators = new Map<string, string>([...Object.entries(SEPARATOR_NAMES), ['\\t', '\t']]);

function isEncoding(label: string): boolean {
  try {
    new TextDecoder(label);
    return true;
  } catch {
    return false;
  }
}

/** How a file is written. A job gives these for all parties, and a party's own `--data-format` overrides them. */
export const formatKeys = {
  separator: z
    .string()
    .transform((name) => separators.get(name) ?? name)
    .refine((text) => /^[\t ,;:|^~!#@]$/.test(text), 'give comma, semicolon, tab, pipe, space or one of : ^ ~ ! # @.')
    .optional()
    .describe(
      "What stands between a text file's cells: comma, semicolon, tab, pipe, space or one of : ^ ~ ! # @. A sep= line goes first.",
    ),
  decimal: z
    .enum(['point', 'comma', '.', ','])
    .transform((mark) => (mark === 'point' || mark === '.' ? 'point' : 'comma'))
    .optional()
    .describe('The decimal mark.'),
  encoding: z
    .string()
    .refine(isEncoding, 'give an encoding such as utf-8, windows-1252 or shift_jis.')
    .optional()
    .describe(
      "A text file's encoding by its WHATWG name, such as windows-1252 (Excel's plain CSV in the West). A byte-order mark goes first.",
    ),
  header: z
    .union([z.int().min(1), z.literal('none')], 'give a line from 1, or none.')
    .optional()
    .describe('The line or sheet row that holds the column names, from 1. With none, columns are named by position.'),
  sheet: nameSetting.optional().describe("A workbook's sheet, by name or by position from 1."),
  date_format: z
    .string()
    .refine(orderOfFormat, 'give DD/MM/YYYY or MM/DD/YYYY. Dates that start with the year or name the month need none.')
    .optional()
    .describe('Whether a date such as 03/04/2024 is DD/MM/YYYY or MM/DD/YYYY.'),
  missing: z
    .array(nameSetting)
    .optional()
    .describe("More spellings of an empty cell. A party's own, as in --data-format missing=-999,n.d., add to these."),
};

const formatSchema = z.strictObject(formatKeys);

export type Format = z.output<typeof formatSchema> & { readonly edits?: Edits };

/** Reads a party's `--data-format KEY=VALUE` flags. */
export function parseFormat(flags: Readonly<Record<string, string>> = {}): Format {
  const { edits, others } = parseEdits(flags);
  const { header, missing, ...rest } = others;
  const given = {
    ...rest,
    ...(header !== undefined && { header: /^\d+$/.test(header) ? Number(header) : header }),
    ...(missing !== undefined && { missing: missing.split(',') }),
  };
  return { ...parseSettings(formatSchema, given, '--data-format', 'usage'), ...(edits && { edits }) };
}

/** A party's flags win over the job, but its spellings of an empty cell add to the job's. */
export function formatOf(job: Format, flags: Readonly<Record<string, string>> | undefined): Format {
  const own = parseFormat(flags);
  return { ...job, ...own, missing: [...(job.missing ?? []), ...(own.missing ?? [])] };
}

/** Names both ways to give a format key: "--data-format decimal=comma (or dataset.decimal in the job)". */
export function formatAdvice(key: keyof Format, ...values: string[]): string {
  return `${values.map((value) => `--data-format ${key}=${value}`).join(' or ')} (or dataset.${key} in the job)`;
}
