import { z } from 'zod';
import { canonicalJson, isRecord } from '../json.js';
import { schemaOfJob } from './job.js';

/** Gives a key's value from the one that it has and its default. */
type Choice = (value: unknown, fallback: unknown) => unknown;

/**
 * A job, or part of one, without the keys that have their defaults. Whatever is stored to be compared, digested or sent
 * to a peer takes this form, which a later release's new keys leave as it is.
 */
export function withoutDefaults(job: object): object {
  const dropped: Choice = (value, fallback) => (canonicalJson(value) === canonicalJson(fallback) ? undefined : value);
  return choose(schemaOfJob(job), job, dropped) as object;
}

/** Undoes `withoutDefaults`, and checks nothing. */
export function withDefaults(job: object): object {
  return choose(schemaOfJob(job), job, (value, fallback) => value ?? fallback) as object;
}

function hasDefault(schema: z.core.$ZodType): schema is z.ZodDefault | z.ZodPrefault {
  return schema instanceof z.ZodDefault || schema instanceof z.ZodPrefault;
}

/** A plugin's settings have no schema here, and so stay as the user wrote them. */
function choose(schema: z.core.$ZodType | undefined, value: unknown, choice: Choice): unknown {
  if (!schema) return value;
  if (hasDefault(schema)) return choose(schema.unwrap(), choice(value, schema.parse(undefined)), choice);
  if (schema instanceof z.ZodOptional) return choose(schema.unwrap(), value, choice);
  if (schema instanceof z.ZodArray && Array.isArray(value)) {
    return value.map((item) => choose(schema.element, item, choice));
  }
  if (!isRecord(value)) return value;
  const fields = new Map(schema instanceof z.ZodObject ? Object.entries<z.core.$ZodType>(schema.shape) : []);
  const others = schema instanceof z.ZodRecord ? schema.valueType : undefined;
  const given = new Map(Object.entries(value));
  const entries = Array.from(
    new Set([...given.keys(), ...fields.keys()]),
    (key) => [key, choose(fields.get(key) ?? others, given.get(key), choice)] as const,
  );
  return Object.fromEntries(entries.filter(([, item]) => item !== undefined));
}
