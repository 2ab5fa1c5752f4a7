import { randomUUID } from 'node:crypto';
import { byCodePoint, EntenteError, listOf, SECRET_BYTES, type Measures, type secure, type Segment } from '#core';
import type { Answer, Question } from '../coordination/dispatcher.js';
import { QuorumError } from '../coordination/faults.js';
import type { RunContext } from '../run/context.js';
import { runAttempt } from './attempt.js';

const MOST_ATTEMPTS = 25;
const LONGEST_ADVERT_BYTES = 8192;

export interface SumRequest {
  /** The ordinary question. Each party does its task, and holds the result back. */
  readonly question: Question & Required<Pick<Question, 'assign'>>;
  /** The vector to sum, given the measures that every party has. */
  readonly segments: (measureNames: readonly string[]) => readonly Segment[];
}

/** What one party says in the clear. */
export interface Contributor {
  readonly savedState: boolean;
  readonly ownMeasures: Measures;
}

export interface SecureSum {
  /** In name order. */
  readonly contributors: ReadonlyMap<string, Contributor>;
  readonly measureNames: readonly string[];
  /** One for each segment. */
  readonly sums: readonly Float64Array[];
}

type Advertised = secure.Advertised & Contributor;

/**
 * Learns the sum of the parties' results and nothing else about them. An attempt that too many leave starts again with
 * fresh keys. Undefined if the question's quorum lets fewer than two answer.
 */
export async function sumSecurely(context: RunContext, request: SumRequest): Promise<SecureSum | undefined> {
  const { dispatcher, plan, log } = context;
  const { question } = request;
  const work = randomUUID();
  for (let attempts = 1; ; attempts++) {
    const { id, advertised, bound } = await advertise(context, request, work);
    if (advertised.size < 2) return undefined;
    const all = [...advertised.values()];
    const measureNames = all[0]!.measureNames.filter((name) => all.every((party) => party.measureNames.includes(name)));
    const threshold = plan.job.min_parties === undefined ? all.length : Math.floor(all.length / 2) + 1;
    try {
      const { survivors, sums } = await runAttempt(dispatcher, {
        id,
        question,
        adverts: all.map(({ advert }) => advert!),
        measureNames,
        segments: request.segments(measureNames),
        threshold,
        quorum: bound ? all.length : Math.max(threshold, question.quorum),
      });
      return { contributors: new Map(survivors.map((party) => [party, advertised.get(party)!])), measureNames, sums };
    } catch (error) {
      if (!(error instanceof QuorumError && error.mayPass) || attempts === MOST_ATTEMPTS) throw error;
      log.info(`${question.label} starts again with fresh keys, because ${listOf(error.parties)} dropped out.`);
    }
  }
}

/** The first stage. If the parties have confirmed survivors for this sum before, it is `bound` to exactly those. */
async function advertise(
  context: RunContext,
  { question }: SumRequest,
  work: string,
): Promise<{ id: string; advertised: Map<string, Advertised>; bound: boolean }> {
  let asked: Question = question;
  for (;;) {
    const masking = { attempt: randomUUID(), work, mostParties: asked.parties.length + asked.reserves.length };
    const asking = context.dispatcher.ask(
      { ...asked, expects: [], assign: (party) => ({ ...question.assign(party), masking }), check: faultOf },
      (all) =>
        new Map(
          [...all].map(([party, { details, ownMeasures }]) => [
            party,
            { ...(details!.value as secure.Advertised), ownMeasures },
          ]),
        ),
    );
    const answers = await asking.catch((error: unknown) => {
      if (asked === question || !(error instanceof QuorumError) || error.code !== 'stopped') throw error;
      throw new BoundSumError(
        question.label,
        `it waited in vain for ${listOf(error.parties)}. Run the same command again once they are back`,
      );
    });
    const confirmed = confirmedSurvivors(answers, question.label);
    const advertised = new Map([...answers].filter(([party]) => confirmed?.includes(party) ?? true));
    if (!confirmed || advertised.size === confirmed.length)
      return { id: masking.attempt, advertised, bound: !!confirmed };
    const gone = confirmed.filter((party) => !context.attendance.roster.includes(party));
    if (gone.length > 0) throw new BoundSumError(question.label, `${listOf(gone)} must be on the roster again`);
    const label = `${question.label}, which can be repeated only with the same parties,`;
    asked = { ...question, label, parties: confirmed, reserves: [], quorum: confirmed.length, mayNeedFewer: undefined };
  }
}

function faultOf(party: string, { details }: Answer): string | undefined {
  if (details?.$case !== 'advertised' || details.value.advert?.party !== party) return 'it sent no keys of its own';
  const { advert, survivors, measureNames } = details.value;
  const sound =
    [advert.shareKey, advert.maskKey].every(({ length }) => length === SECRET_BYTES) &&
    advert.certificate.length + advert.signature.length + measureNames.join().length <= LONGEST_ADVERT_BYTES &&
    (survivors.length === 0 || (survivors.length > 1 && survivors.includes(party))) &&
    survivors.every((name, i) => i === 0 || byCodePoint(survivors[i - 1]!, name) < 0);
  return sound ? undefined : 'its keys are malformed';
}

/** A list that none of its members contradicts. Lists can differ if a restart left all who knew one out. */
function confirmedSurvivors(answers: ReadonlyMap<string, Advertised>, label: string): string[] | undefined {
  const lists = [...answers.values()].map(({ survivors }) => survivors).filter(({ length }) => length > 0);
  const agrees = (list: string[], member: string): boolean =>
    ['', list.join()].includes(answers.get(member)?.survivors.join() ?? '');
  const list = lists.find((candidate) => candidate.every((member) => agrees(candidate, member)));
  if (lists.length > 0 && !list) throw new BoundSumError(label, 'they have confirmed different lists');
  return list;
}

/** A sum whose confirmed survivors cannot be brought together again. */
export class BoundSumError extends EntenteError {
  constructor(label: string, fault: string) {
    super(
      'stopped',
      `${label} may already have been summed, and a second sum over other parties would reveal an update. So it can be repeated only with the same parties, and ${fault}. ` +
        'Otherwise start a new run with a new --out, a new seed and initial_weights.',
    );
  }
}
