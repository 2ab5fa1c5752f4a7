import { z } from 'zod';
import {
  commonJobSchema,
  EntenteError,
  messageOf,
  parseSettings,
  printable,
  type CommonJob,
  type DataSchema,
  type Plugin,
  type Tensors,
} from '#core';

/** What both ends know of a task: its name, and the form of what goes out and comes back in the clear. */
export interface TaskSpec<Input = unknown, Output = unknown> {
  readonly name: string;
  /** Checks what the server sends. It travels as JSON. Without one, the task takes nothing. */
  readonly input?: z.ZodType<Input> | undefined;
  /** Checks what a party answers in the clear. It travels as JSON. Without one, a party says nothing. */
  readonly output?: z.ZodType<Output> | undefined;
  /** Whether a plugin's task is sent `tensors` beside its input. Any other refuses them. */
  readonly takesTensors?: boolean | undefined;
  /** Whether the server's status shows how long each party took over it. */
  readonly timed?: boolean | undefined;
}

/** Tensors that stay the same throughout a run. They reach each party once, and it keeps them. */
export interface Constants {
  readonly digest: string;
  readonly tensors: Tensors;
}

/** All that a task carries to one party. */
export interface TaskContent<Input = unknown> {
  readonly input?: Input | undefined;
  /** The agreed columns and classes. They are not sent again if the party's last task had this very object. */
  readonly schema?: DataSchema | undefined;
  readonly constants?: Constants | undefined;
  /** Likewise not sent again. At the party they are overwritten by the next ones, so it copies what it keeps. */
  readonly tensors?: Tensors | undefined;
  /** Further tensors, for this task alone. */
  readonly extra?: Tensors | undefined;
}

/** What both ends know of a kind of job. Its `settings` check the job's keys beyond those that all kinds have. */
export type WorkflowIdentity<Settings = unknown> = Plugin<'workflow', Settings>;

/** A job's own keys, checked by its workflow. One that the workflow does not know is refused. */
export function settingsOf<Settings>({ settings }: WorkflowIdentity<Settings>, job: CommonJob): Settings {
  const own = Object.entries(job).filter(([key]) => !(key in commonJobSchema.shape));
  const strict = settings instanceof z.ZodObject && !settings.def.catchall ? settings.strict() : settings;
  return parseSettings(strict as z.ZodType<Settings>, Object.fromEntries(own), '');
}

/** A task's input or output, or an offer's or a join's details, as it travels. */
export function encodeJson(value: unknown): string {
  return value === undefined ? '' : JSON.stringify(value);
}

/** Undoes `encodeJson` for a peer's text. `what` names it in the error: "The server's task". */
export function decodeJson<T>(schema: z.ZodType<T> | undefined, text: string, what: string): T {
  try {
    return parseSettings(schema ?? z.undefined(), text === '' ? undefined : JSON.parse(text), '') as T;
  } catch (cause) {
    throw new EntenteError('protocol', `${what} is malformed (${printable(messageOf(cause).slice(0, 200))})`, {
      cause,
    });
  }
}
