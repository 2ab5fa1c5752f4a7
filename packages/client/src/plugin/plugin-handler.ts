import { EntenteError, jsonDigest, messageOf, parseSettings, quote, tensorsDigest } from '#core';
import { totalsResult } from '../results.js';
import { notInJob, TaskDeclined } from '../task-declined.js';
import type { PartyContext, PartyTask, TaskHandler, TaskRequest } from '../task.js';
import type { PluginRun } from './plugin-job.js';

/** Runs a plugin's task. The plugin sees the party's rows, so nothing that it throws goes to the server. */
export function pluginHandler(task: PartyTask): TaskHandler<PluginRun> {
  const run = async <T>(
    { context, count }: PluginRun,
    { tensors, extra, schema }: TaskRequest,
    action: (party: PartyContext) => Promise<T>,
  ): Promise<T> => {
    // Tensors that a task ignores would give the same sum a new name, and so let it be taken over other parties.
    if ((tensors.size > 0 && !task.takesTensors) || extra.size > 0 || schema)
      throw notInJob(`the task ${quote(task.name)} with more than it takes`);
    if (count < context.smallestCell) throw new TaskDeclined('policy', 'its rows are fewer than its smallest cell');
    return action(context).catch((cause: unknown) => {
      if (cause instanceof Error && cause.stack) context.log.debug(cause.stack);
      throw new EntenteError(
        'failed',
        `The task ${quote(task.name)} of ${quote(context.job.kind)} failed: ${messageOf(cause)}`,
        { cause },
      );
    });
  };
  if (task.sum) {
    return {
      form: 'sum',
      async perform(pluginRun, request) {
        // The same question is the same sum, so one that is asked again, as after a crash, is bound to the same parties.
        const given = jsonDigest([request.input, tensorsDigest(request.tensors)]);
        const sum = `the task ${task.name} (${given.slice(0, 32)})`;
        const totals = await run(pluginRun, request, async (party) => totalsOf(await task.sum!(party, request)));
        return totalsResult(totals, { sum, given: () => given });
      },
    };
  }
  return {
    form: 'answer',
    perform: (pluginRun, request) =>
      run(pluginRun, request, async (party) => {
        const answer = await task.answer!(party, request);
        return { output: task.output && parseSettings(task.output, answer, 'its answer') };
      }),
  };
}

function totalsOf(result: unknown): Float64Array {
  const isList = Array.isArray(result) || (ArrayBuffer.isView(result) && 'length' in result);
  const values = isList ? Array.from(result as ArrayLike<unknown>) : [undefined];
  if (values.every((value): value is number => Number.isFinite(value))) return Float64Array.from(values);
  throw new TypeError('its sum must return a list of finite numbers.');
}
