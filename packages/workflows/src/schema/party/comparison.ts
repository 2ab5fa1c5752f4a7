import { limitsOf, type Party, type Reply } from '#client';
import { EntenteError, jsonDigest, type DataSchema, type Job } from '#core';
import { findDifferences, isSure, refuseDifferences, type Difference, type OwnDifference } from '#data';
import { decodeSchema, present, type wire } from '#protocol';
import type { Terms } from '../../training/party/accepted-job.js';

type Subject = Pick<Terms, 'job' | 'offer' | 'digest' | 'whole' | 'source'>;

/** Each answer says on which side of a line a mean lies, so a server that kept moving the line would find the mean. */
const MOST_SCALINGS = 4;
const MOST_LOGGED = 10;
/** By the job's digest. */
const compared = new WeakMap<Party, Map<string, Set<string>>>();

/** Tells the server which columns differ from the other parties'. The figures go to the party's own log. */
export async function compare(party: Party, terms: Subject, task: wire.CompareTask): Promise<Reply> {
  const { offer, job } = terms;
  const counts = task.counts.length > 0 ? task.counts : undefined;
  const inherited = offer.warmStart !== undefined || offer.earlierSearch !== undefined;
  const all = await differences(party, terms, {
    schema: decodeSchema(present(task.schema, 'schema')),
    counts,
    inherited,
  });
  // Shares of one file have one unit, however unevenly they are dealt.
  const found = party.options.share && task.measured ? all.filter(({ kind }) => kind === 'unlisted') : all;
  for (const own of found.slice(0, MOST_LOGGED)) party.log[isSure(own) ? 'warn' : 'debug'](own.detail);
  return { details: { $case: 'compared', value: { differences: told(job, found) } } };
}

/** For data that comes to a run whose schema was fixed without it. */
export async function checkNewcomer(party: Party, terms: Subject, schema: DataSchema): Promise<void> {
  const found = await differences(party, terms, { schema, inherited: true });
  refuseDifferences(party.options.share ? [] : found, (sure) => told(terms.job, sure));
}

function differences(
  party: Party,
  { job, digest, whole, source }: Subject,
  question: { schema: DataSchema; counts?: readonly number[] | undefined; inherited: boolean },
): Promise<OwnDifference[]> {
  const jobs = compared.get(party) ?? compared.set(party, new Map()).get(party)!;
  const asked = jobs.get(digest) ?? jobs.set(digest, new Set()).get(digest)!;
  asked.add(jsonDigest([question.schema, question.counts ?? []]));
  if (asked.size > MOST_SCALINGS && (job.secure_aggregation || job.privacy)) {
    const message = `The server has had this party compare its columns with ${MOST_SCALINGS} scalings for one job, and more would give its means away. If the run was only started again, start this client again too.`;
    throw new EntenteError('protocol', message);
  }
  return findDifferences({
    ...question,
    dataset: job.dataset,
    whole,
    source,
    limits: limitsOf(party.policy),
    log: party.log,
  });
}

/** Where nothing about the columns may leave without noise, the server hears only that one differs. */
function told({ privacy }: Job, found: readonly Difference[]): Difference[] {
  if (privacy?.public_scaling !== false) return found.map(({ column, kind }) => ({ column, kind }));
  return found
    .filter(isSure)
    .slice(0, 1)
    .map(({ kind }) => ({ column: '', kind }));
}
