import { listOf } from '#core';
import { unmaskingThreshold, type Segment } from '#protocol';
import type { TaskForEach } from '../coordination/dispatcher.js';
import { QuorumError } from '../coordination/faults.js';
import { Advertising, type Contributor, type SumParts } from './advertising.js';
import { runAttempt } from './attempt.js';

const MOST_ATTEMPTS = 25;

export interface SumRequest<Output = unknown> {
  /** The ordinary question. Each party does its task, and holds the result back. */
  readonly question: TaskForEach<Output>;
  /** The vector to sum, given the measures that every party has. */
  readonly segments: (measureNames: readonly string[]) => readonly Segment[];
}

export interface Sum<Output = unknown> {
  /** In name order. */
  readonly contributors: ReadonlyMap<string, Contributor<Output>>;
  readonly measureNames: readonly string[];
  /** One for each segment. */
  readonly sums: readonly Float64Array[];
  /** Whether an earlier sum may have been unmasked, which this one does not repeat. */
  readonly retaken: boolean;
}

/**
 * Learns the sum of the parties' results and nothing else about them. An attempt that too many leave starts again with
 * fresh keys. Undefined if the question's quorum lets fewer than two answer.
 */
export async function sumSecurely<Output>(
  context: SumParts,
  request: SumRequest<Output>,
): Promise<Sum<Output> | undefined> {
  const { dispatcher, job, log } = context;
  const { question } = request;
  const advertising = new Advertising(context, question);
  const droppedOut = new Set<string>();
  for (let attempts = 1; ; attempts++) {
    const { id, advertised, bound, take } = await advertising.next();
    if (advertised.size < 2) return undefined;
    const all = [...advertised.values()];
    const measureNames = all[0]!.measureNames.filter((name) => all.every((party) => party.measureNames.includes(name)));
    const threshold = unmaskingThreshold(job, all.length);
    try {
      const { survivors, sums } = await runAttempt(dispatcher, {
        id,
        question,
        adverts: all.map(({ advert }) => advert!),
        measureNames,
        segments: request.segments(measureNames),
        threshold,
        revokedKeys: context.revocations.current(),
        quorum: bound ? all.length : Math.max(threshold, question.quorum),
      });
      const contributors = new Map(survivors.map((party) => [party, advertised.get(party) as Contributor<Output>]));
      return { contributors, measureNames, sums, retaken: take > 0 };
    } catch (error) {
      if (!(error instanceof QuorumError) || attempts === MOST_ATTEMPTS) throw error;
      // The threshold can be above the quorum, and then a party that fails every attempt must not hold up the rest.
      const hopeless = error.parties.filter((party) => !error.mayPass || droppedOut.has(party));
      if (!advertising.doWithout(hopeless) && !error.mayPass) throw error;
      for (const party of error.parties) droppedOut.add(party);
      log.info(`${question.label} starts again with fresh keys, because ${listOf(error.parties)} dropped out.`);
    }
  }
}
