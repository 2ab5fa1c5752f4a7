import type { AnswerTask, PartyWorkflow, SumTask } from '#client';
import {
  BUILT_IN,
  commonJobSchema,
  jobSchema,
  type CommonJob,
  type Job,
  type Json,
  type JsonObject,
  type Logger,
  type Plugin,
  type Tensors,
} from '#core';
import type { OpenRun, RunContext } from '#server';
import type { WorkflowSetup } from './server-options.js';
import type { RunProgress } from './status.js';
import type { RunResult } from './training/server/delivery.js';

/** What a workflow sends with a task. */
export interface WorkflowQuestion<Input> {
  /** As the task's `input` describes it. */
  readonly input?: Input | undefined;
  /** For more numbers than JSON carries well. The task must have `takesTensors`. */
  readonly tensors?: Tensors | undefined;
  /** Names it in the log and the status. It starts a sentence: "Counting age". */
  readonly label?: string | undefined;
}

/** What a workflow's `server` works with. Its functions need no `this`. */
export interface WorkflowContext<Settings = unknown> {
  readonly job: CommonJob;
  /** The job's own keys, as the workflow's `settings` give them. */
  readonly settings: Settings;
  /** The job's parties, in name order. */
  readonly parties: readonly string[];
  /** The job's `dataset.features`. */
  readonly columns: readonly string[];
  /** The state that was committed last, if the run resumes. */
  readonly resumed: Json | undefined;
  readonly log: Logger;
  /** Gives a task to all parties, or to these, and returns their answers in name order. */
  readonly ask: <Input, Output>(
    task: AnswerTask<Input, Output>,
    question?: WorkflowQuestion<NoInfer<Input>> & { readonly parties?: readonly string[] | undefined },
  ) => Promise<Map<string, Output>>;
  /** Gives a task to all parties, and adds up the `length` numbers of each under masks. `parties` are those that counted. */
  readonly sum: <Input>(
    task: SumTask<Input>,
    question: WorkflowQuestion<NoInfer<Input>> & { readonly length: number },
  ) => Promise<{ sums: number[]; parties: string[] }>;
  /** Resolves once this state is on the disk. After a crash `server` is called again, with it as `resumed`. */
  readonly commit: (state: Json) => Promise<void>;
}

/** A kind of job. A job chooses it by its name, under `kind`. */
export interface WorkflowPlugin<Settings = unknown> extends PartyWorkflow<Settings> {
  /** The server's half. What it returns becomes the run folder's `results.json`. */
  server(context: WorkflowContext<Settings>): Promise<JsonObject>;
}

/** Makes a workflow plugin: the server's half, the parties' tasks, and what each task lets out. */
export function defineWorkflow<Settings>(
  workflow: Pick<WorkflowPlugin<Settings>, 'settings'> & Omit<WorkflowPlugin<NoInfer<Settings>>, 'kind' | 'settings'>,
): WorkflowPlugin<Settings> {
  return { kind: 'workflow', ...workflow };
}

/** A workflow that keeps a run folder of its own, and so works with all of the server's context. */
export interface ModelWorkflow<
  P = unknown,
  Run extends OpenRun<RunProgress> = OpenRun<RunProgress>,
> extends PartyWorkflow {
  /** Makes every check that needs no data. */
  plan(job: Job, plugins: readonly Plugin[]): P;
  open(setup: WorkflowSetup, plan: P): Promise<Run>;
  server(context: RunContext, run: Run): Promise<RunResult>;
}

/** Training, evaluation and search take the same keys. */
const NET_SETTINGS = jobSchema.omit(
  Object.fromEntries(Object.keys(commonJobSchema.shape).map((key) => [key, true] as const)) as Record<
    keyof CommonJob,
    true
  >,
);

export function defineModelWorkflow<P, Run extends OpenRun<RunProgress>>(
  workflow: Omit<ModelWorkflow<P, Run>, 'kind' | 'version' | 'settings'>,
): ModelWorkflow<P, Run> {
  return { kind: 'workflow', version: BUILT_IN, settings: NET_SETTINGS, ...workflow };
}
