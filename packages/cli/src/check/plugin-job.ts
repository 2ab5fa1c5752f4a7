import { checkPluginJob } from '#client';
import type { CommonJob } from '#core';
import { planPluginJob } from '#workflows';
import { sections } from '../layout.js';
import { withLimits } from '../party-flags.js';
import { ANY_ROSTER, dataSection, type CheckRequest } from './request.js';

/** Checks the job of a workflow plugin at both ends, and reports on the data and the consent. */
export async function reportOnPluginJob(
  job: CommonJob,
  { flags, policy, within, plugins, log }: CheckRequest,
): Promise<string> {
  const { data, dataFormat: format } = flags;
  const roster = job.parties.length > 0 ? {} : { parties: ANY_ROSTER.parties, min_parties: undefined };
  const { workflow } = within(() => planPluginJob({ ...job, ...roster }, plugins));
  const own = { data, format, policy: withLimits(policy, flags), log };
  const { rows, notes, consent } = await checkPluginJob({ ...own, job, workflow });
  return sections(dataSection(data, rows, notes), consent);
}
