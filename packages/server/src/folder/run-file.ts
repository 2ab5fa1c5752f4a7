import { z } from 'zod';
import { canonicalJson, CHANGEABLE_KEYS, EntenteError, isRecord, JsonFormat, listOf, withDefaults } from '#core';
import { runIdSchema } from '#protocol';

export const RUN_FILE = 'run.json';

const runSchema = z.object({
  run_id: runIdSchema,
  start_time: z.string(),
  /** The job without the keys that may change, or that have their defaults. */
  job: z.record(z.string(), z.unknown()),
  plugins: z.array(z.object({ kind: z.string(), name: z.string(), version: z.string() })),
  /** The fingerprint of the server's own validation data. */
  validation: z.string().optional(),
  warm_start: z.object({ run_id: z.string(), round: z.int() }).optional(),
  /** Whether the trainer has a `predict` of its own, if only the parties have that plugin. */
  trainer_predicts: z.boolean().optional(),
  /** Set if the parties' data was found not to agree, so that the next server begins another run. */
  abandoned: z.boolean().optional(),
  /** Who has been given the model of that round as the final one. */
  delivered: z.object({ round: z.int(), parties: z.array(z.string()) }).optional(),
});

/** `run.json`: which run a folder belongs to. */
export type RunFile = z.output<typeof runSchema>;

export const runFile = new JsonFormat(1, runSchema);

/** What a run is bound to once a round has finished. */
export type Binding = Pick<RunFile, 'job' | 'plugins' | 'validation' | 'warm_start'>;

/** Where two runs' jobs, plugins or validation data first differ, in words. */
export function changeBetween(saved: Binding, wanted: Binding): string | undefined {
  const versions = ({ plugins }: Binding): unknown =>
    Object.fromEntries(plugins.map(({ kind, name, version }) => [`the ${kind} plugin ${name}'s version`, version]));
  return (
    firstChange(withDefaults(saved.job), withDefaults(wanted.job), '') ??
    firstChange(versions(saved), versions(wanted), '') ??
    validationChange(saved.validation, wanted.validation)
  );
}

/** The best round and the callbacks go by earlier scores, and those of other rows say nothing about them. */
function validationChange(before: string | undefined, after: string | undefined): string | undefined {
  if (before === after) return undefined;
  const change = !before ? 'was not given and now is' : after ? 'now has other rows' : 'was given and now is not';
  return `the server's --validate ${change}, so new scores could not be compared with the earlier ones`;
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

export function changedJobError(folder: string, change: string): EntenteError {
  return new EntenteError(
    'folder',
    `${folder} holds a run of another job: ${change}. Within a run only ${listOf(CHANGEABLE_KEYS)} may change. ` +
      'Undo the change to resume, or name a new --out; initial_weights can start that run from this one.',
  );
}
