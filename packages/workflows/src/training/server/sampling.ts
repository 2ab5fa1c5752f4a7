import { byCodePoint, Random, sampleSize, type Job } from '#core';

/** The job's `fraction` of the roster, from the seed alone; and the others, in the order in which they stand in. */
export function sampleParties(job: Job, round: number): { sampled: string[]; others: string[] } {
  const roster = job.parties.toSorted(byCodePoint);
  const order = Array.from(new Random(job.seed, 'sample', round).permutation(roster.length), (i) => roster[i]!);
  const count = sampleSize(job);
  return { sampled: order.slice(0, count).sort(byCodePoint), others: order.slice(count) };
}
