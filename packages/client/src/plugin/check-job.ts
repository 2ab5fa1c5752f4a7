import type { CommonJob, Logger } from '#core';
import { JobReview } from '../job-review.js';
import type { CommonClientOptions } from '../options.js';
import { checkColumns, smallestCellOf, type CommonPolicy } from '../policy.js';
import { checkWorkflow, type PartyWorkflow } from '../workflow.js';
import { PluginJob, tooFew } from './plugin-job.js';

export interface PluginJobCheck extends Pick<CommonClientOptions, 'data' | 'format'> {
  readonly job: CommonJob;
  readonly workflow: PartyWorkflow;
  readonly policy: CommonPolicy;
  readonly log: Logger;
}

/** What a party would check of a plugin's job with this data, and what it would be asked to consent to. */
export async function checkPluginJob({
  job,
  workflow,
  policy,
  log,
  ...options
}: PluginJobCheck): Promise<{ rows: number; notes: string[]; consent: string }> {
  checkWorkflow(workflow);
  const review = new JobReview(job, workflow);
  review.checkPolicyAhead(policy);
  const data = await new PluginJob(job, workflow).read({ options, policy, log });
  checkColumns(policy, job, data.description, log);
  const [{ table }, smallestCell] = [data, smallestCellOf(policy)];
  const notes = [...table.notes, ...(table.count < smallestCell ? [tooFew(table, smallestCell)] : [])];
  return { rows: table.rows, notes, consent: review.describe(data, policy) };
}
