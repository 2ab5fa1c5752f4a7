import type { Poll } from './coordinator.js';

/** Who is asked a question, how many must answer, and how long they have. */
export interface Rules extends Omit<Poll, 'id'> {
  /** Whether a lower `min_parties` would be allowed, and would apply to this question. */
  readonly mayNeedFewer?: (() => boolean) | undefined;
}
