import { counted, EntenteError, expandSearch, type Job, type Logger } from '#core';
import type { DryRun } from '#trainers';
import { consentByStarting, excessOf } from './consent/excess.js';
import { requestOf } from './consent/request.js';
import { describeExcess, describeRequest } from './consent/summary.js';
import { checkColumns, checkJob, checkSize, namesJob, type Policy } from './policy.js';

/**
 * What a party with this policy would say to the job before it reads any data. As in a server's offer, `initial_weights`
 * is the file's digest; while it is still a path, the job's own digest is unknown.
 */
export function checkPolicyOnJob(policy: Policy, job: Job, log: Logger): void {
  const searched = job.search && expandSearch(job, job.search).configurations.map((configuration) => configuration.job);
  const hasDigest = job.initial_weights?.startsWith('sha256:') ?? true;
  if (policy.job_digests && !hasDigest) log.warn("The policy's job_digests cannot be checked without initial_weights.");
  checkJob(hasDigest ? policy : { ...policy, job_digests: undefined }, job, searched);
  const { min_peers: wanted = 0, privacy: budget } = policy;
  if (job.parties.length > 0 && wanted >= job.parties.length) {
    const message = `The party's policy refuses this job: it asks for ${counted(wanted, 'peer')}, and the job has ${job.parties.length - 1}. Change the job, or the policy's min_peers.`;
    throw new EntenteError('policy', message);
  }
  if (budget && (job.privacy?.epsilon ?? 0) > budget.epsilon) {
    log.warn(`The job's epsilon is above the policy's budget of ${budget.epsilon}. The party will stop at its budget.`);
  }
}

/** The same, once the data is read and the net is built. */
export function checkPolicyOnData(policy: Policy, job: Job, { source, model }: DryRun, log: Logger): void {
  checkColumns(policy, job, source.description, log);
  checkSize(policy, model.tensors);
}

/** What the job asks of a party with this data, and what of it a new client with this policy would wait to have approved. */
export function describeConsent(policy: Policy, job: Job, { source, model }: DryRun): string {
  const labels = model.schema.task === 'regression' ? 'values' : 'classes';
  const { description } = source;
  const request = requestOf(job, { runId: '', description, labels, hasValidationFile: false, policy });
  // A job that leaves its parties to `simulate` has not said how many peers there are.
  const known = job.parties.length > 0 ? request : { ...request, fewest_peers: 1 };
  const excess = namesJob(policy, job) ? [] : excessOf(known, [consentByStarting(known)], policy);
  return [
    describeRequest(known),
    ...describeExcess('A client waits for `entente approve`, because it asks for:', excess),
  ].join('\n');
}
