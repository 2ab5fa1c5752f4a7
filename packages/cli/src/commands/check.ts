import { EntenteError, isNetJob, listOf, quote, readJobFile } from '#core';
import { createWorkflowRegistry, readPolicy } from '#workflows';
import { reportOnNetJob } from '../check/net-job.js';
import { reportOnPluginJob } from '../check/plugin-job.js';
import type { CheckFlags } from '../check/request.js';
import type { Context } from '../context.js';
import { sections } from '../layout.js';

interface Options extends CheckFlags {
  readonly policy?: string;
}

/** `entente check`. */
export async function run(
  [path = '']: readonly string[],
  options: Options,
  { plugins, log, print }: Context,
): Promise<void> {
  const { name: party } = options;
  const { job, within } = await readJobFile(path, log);
  if (party !== undefined && job.parties.length > 0 && !job.parties.includes(party)) {
    throw new EntenteError('usage', `${path} has no party ${quote(party)}. Give --name one of ${listOf(job.parties)}.`);
  }
  const policy = options.policy === undefined ? {} : await readPolicy(options.policy, createWorkflowRegistry(plugins));
  const verdict = `The data fits the job${options.policy === undefined ? '' : ', and the policy allows it'}. Nothing was sent anywhere.`;
  const request = { flags: options, policy, within, plugins, log };
  print(sections(await (isNetJob(job) ? reportOnNetJob(job, request) : reportOnPluginJob(job, request)), verdict));
}
