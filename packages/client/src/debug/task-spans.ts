import type { Span } from '#engine';
import type { Work } from '../results.js';

type Label = Omit<Span, 'began' | 'ended'>;

const TASKS = { lane: 'tasks', idle: 'wait for the server' } as const;

export const JOINING: Label = { ...TASKS, name: 'open the data' };

/** How a task shows in a profile. */
export function taskSpan({ stage: { $case, value } }: Work): Label {
  return { ...TASKS, name: $case, details: 'round' in value ? { round: value.round } : undefined };
}
