import { z } from 'zod';
import {
  canonicalJson,
  changeableKeys,
  EntenteError,
  isRecord,
  JsonFormat,
  listOf,
  schemaOfJob,
  startKeyOf,
  withDefaults,
} from '#core';
import { runIdSchema } from '#protocol';

export const RUN_FILE = 'run.json';

export const runRecord = z.object({
  run_id: runIdSchema,
  start_time: z.string(),
  /** The job without the keys that may change, or that have their defaults. */
  job: z.record(z.string(), z.unknown()),
  plugins: z.array(z.object({ kind: z.string(), name: z.string(), version: z.string() })),
  /** Set if the parties' data was found not to agree, so that the next server begins another run. */
  abandoned: z.boolean().optional(),
});

/** `run.json`: which run a folder belongs to. A workflow may add keys. */
export type RunRecord = z.output<typeof runRecord>;
export const anyRunFile = new JsonFormat(1, runRecord);

/** What a run is bound to once a step has been committed. */
export type RunBinding = Pick<RunRecord, 'job' | 'plugins'>;

/** Where two runs' jobs or plugins first differ, in words. */
export function jobChange(saved: RunBinding, wanted: RunBinding): string | undefined {
  const versions = ({ plugins }: RunBinding): unknown =>
    Object.fromEntries(plugins.map(({ kind, name, version }) => [`the ${kind} plugin ${name}'s version`, version]));
  return (
    firstChange(withDefaults(saved.job), withDefaults(wanted.job), '') ??
    firstChange(versions(saved), versions(wanted), '')
  );
}

function firstChange(before: unknown, after: unknown, path: string): string | undefined {
  if (canonicalJson(before) === canonicalJson(after)) return undefined;
  const bothLists = Array.isArray(before) && Array.isArray(after) && before.length === after.length;
  if (!bothLists && !(isRecord(before) && isRecord(after)))
    return `${path} was ${show(before)} and is now ${show(after)}`;
  const [old, now] = [before, after].map((value) => new Map(Object.entries(value as object)));
  for (const key of new Set([...old!.keys(), ...now!.keys()])) {
    const change = firstChange(
      old!.get(key),
      now!.get(key),
      bothLists ? `${path}[${key}]` : path ? `${path}.${key}` : key,
    );
    if (change) return change;
  }
  return undefined;
}

function show(value: unknown): string {
  const text = value === undefined ? 'not set' : JSON.stringify(value);
  return text.length > 80 ? `${text.slice(0, 80)}…` : text;
}

export function changedJobError(folder: string, change: string, job: object): EntenteError {
  const key = startKeyOf(job);
  const warmStart = 'initial_weights' in schemaOfJob(job).shape ? `; ${key} can start that run from this one` : '';
  return new EntenteError(
    'folder',
    `${folder} holds a run of another job: ${change.replace(/^initial_weights\b/, key)}. Within a run only ${listOf(changeableKeys(job))} may change. ` +
      `Undo the change to resume, or name a new --out${warmStart}.`,
  );
}
