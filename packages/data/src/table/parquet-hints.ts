// Parquet has no index, no categories and no durations. Each writer notes them in the footer in its own way.
import { tableFromIPC, Type, type DataType, type Field } from '@uwdata/flechette';
import type { FileMetaData } from 'hyparquet';
import { z } from 'zod';
import { messageOf, printable } from '#core';
import { dataError } from '../bytes.js';

/** What a writer noted of one field. */
export interface Hint {
  readonly category?: boolean | undefined;
  readonly duration?: boolean | undefined;
  /** How many of a duration's units make a second, if the field's Parquet type does not say. */
  readonly perSecond?: number | undefined;
  /** The frequency of pandas' periods, which it stores as their count since 1970. */
  readonly period?: string | undefined;
  /** Of a struct's fields, or of a list's one. */
  readonly children?: ReadonlyMap<string, Hint> | undefined;
}

/** An index of evenly spaced numbers, of which pandas stores only the ends. */
const range = z.object({ name: z.coerce.string().nullable(), start: z.number(), stop: z.number(), step: z.number() });

export interface Hints {
  readonly fields: ReadonlyMap<string, Hint>;
  /** The names of the index's levels. */
  readonly index: ReadonlySet<string>;
  readonly range: z.output<typeof range> | undefined;
}

const pandasNote = z.object({
  index_columns: z.array(z.union([z.string(), range])),
  columns: z.array(
    z.object({
      name: z.unknown(),
      field_name: z.unknown().optional(),
      pandas_type: z.string(),
      numpy_type: z.string(),
    }),
  ),
});
const sparkNote = z.object({ fields: z.array(z.object({ name: z.string(), type: z.unknown() })) });

export function hintsOf({ key_value_metadata: notes = [] }: FileMetaData): Hints {
  const noteOf = (key: string): string | undefined => notes.find((note) => note.key === key)?.value;
  const json = <T>(key: string, schema: z.ZodType<T>): T | undefined =>
    schema.safeParse(JSON.parse(noteOf(key) ?? '0')).data;

  const arrow = noteOf('ARROW:schema');
  const fields = arrowHints(arrow ? arrowFields(arrow) : []);
  const add = (name: string, hint: Hint) => fields.set(name, { ...fields.get(name), ...hint });
  const pandas = json('pandas', pandasNote);
  for (const { name, field_name: field = name, pandas_type: type, numpy_type: stored } of pandas?.columns ?? []) {
    const period = /^period\[(.*)\]$/.exec(stored)?.[1];
    if (type === 'categorical') add(String(field), { category: true });
    else if (stored.startsWith('timedelta64')) add(String(field), { duration: true });
    else if (period) add(String(field), { period });
  }
  for (const { name, type } of json('org.apache.spark.sql.parquet.row.metadata', sparkNote)?.fields ?? []) {
    if (typeof type === 'string' && /^interval (?:day|hour|minute|second)/.test(type))
      add(name, { duration: true, perSecond: 1e6 });
  }
  const levels = pandas?.index_columns ?? [];
  return {
    fields,
    index: new Set(levels.filter((level) => typeof level === 'string')),
    range: levels.find((level) => typeof level !== 'string'),
  };
}

function arrowFields(encoded: string): readonly Field[] {
  try {
    return tableFromIPC(new Uint8Array(Buffer.from(encoded, 'base64'))).schema.fields;
  } catch (error) {
    throw dataError(
      `its Arrow schema cannot be read (${printable(messageOf(error))}). If a column has an unusual type, such as Polars' Int128, cast it; otherwise save the file again.`,
    );
  }
}

function arrowHints(fields: readonly Field[]): Map<string, Hint> {
  return new Map(fields.map(({ name, type }) => [name, arrowHint(type)]));
}

function arrowHint(type: DataType): Hint {
  if (type.typeId === Type.Dictionary) return { ...arrowHint(type.dictionary), category: true };
  if (type.typeId === Type.Duration) return { duration: true, perSecond: 1000 ** type.unit };
  return 'children' in type ? { children: arrowHints(type.children) } : {};
}
