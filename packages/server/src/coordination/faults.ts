import { counted, EntenteError, listOf, quote, type ErrorCode, type Measures } from '#core';
import type { Effect } from './coordinator.js';
import type { Rules } from './rules.js';

const MOST_MEASURES = 100;
const LONGEST_MEASURE_NAME = 100;

/** Why a party's answer did not count. */
export interface Rejection {
  /** Ends "does not count, because ...". */
  readonly reason: string;
  /** The party's own word for the cause, if the party gave it. */
  readonly code?: string | undefined;
}

/** A question that did not get enough answers. */
export class QuorumError extends EntenteError {
  constructor(
    code: ErrorCode,
    message: string,
    /** Those that failed it. */
    readonly parties: readonly string[],
    /** Whether asking again may go better. */
    readonly mayPass: boolean,
    readonly rejections: readonly (Rejection & { readonly party: string })[] = [],
  ) {
    super(code, message);
  }
}

export function quorumError(
  question: Rules & { readonly label: string; readonly rejections: ReadonlyMap<string, Rejection> },
  { cause, parties }: Extract<Effect<never>, { type: 'fail' }>,
): QuorumError {
  const need = `${question.label} needs ${counted(question.quorum, 'party', 'parties')}`;
  const fewer = question.mayNeedFewer?.() ?? false;
  if (cause === 'missing') {
    const waited = counted(question.patience / 1000, 'second');
    const advice = `Run the same command again to resume; ${fewer ? 'min_parties and ' : ''}quorum_timeout may be changed first.`;
    return new QuorumError(
      'stopped',
      `${need}, and waited ${waited} in vain for ${listOf(parties)}. ${advice}`,
      parties,
      true,
    );
  }
  const rejections = parties.map((party) => ({ party, ...question.rejections.get(party)! }));
  const reasons = rejections.map(({ party, reason }) => `${party} does not count, because ${reason}`);
  const advice = adviceOn(rejections, fewer);
  const mayPass = rejections.some(({ code }) => code === 'network');
  return new QuorumError('failed', `${need}, but ${listOf(reasons, 1)}. ${advice}`, parties, mayPass, rejections);
}

/** A run is bound to its job and its data once a step has been committed, so the same command would refuse most remedies. */
function adviceOn(rejections: readonly Rejection[], fewer: boolean): string {
  const codes = rejections.map(({ code }) => code);
  if (codes.includes('diverged')) return 'Such a change makes another run, so start it with a new --out.';
  const again = `Mend the cause and run the same command again${fewer ? ', or set min_parties to go on without' : ''}.`;
  return codes.includes('job') ? `${again} Other changes to the job need a new --out.` : again;
}

/** What is wrong with measures that a party sent, as the end of a sentence about it. */
export function measuresFault(measures: Measures): string | undefined {
  const entries = Object.entries(measures);
  if (entries.length > MOST_MEASURES) return `it reports more than ${MOST_MEASURES} measures`;
  const odd = entries.find(([name, value]) => name.length > LONGEST_MEASURE_NAME || !Number.isFinite(value));
  return odd && `its measure ${quote(odd[0])} has too long a name or is not a number`;
}
