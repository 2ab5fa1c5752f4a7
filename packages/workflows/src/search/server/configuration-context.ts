import { loggerFrom, type Logger } from '#core';
import type { TrainingContext } from '../../training/server/context.js';
import type { PlannedConfiguration } from './plan.js';

export interface Listeners {
  readonly worked: (party: string, seconds: number) => void;
  /** How much of the whole search is done, for a progress bar. */
  readonly share: () => number;
}

/** The search's context as one configuration sees it: its plan, and its number on every task and in every log line. */
export function contextOf(
  whole: TrainingContext,
  { number, plan }: PlannedConfiguration,
  listeners: Listeners,
): TrainingContext {
  const log: Logger = loggerFrom((level, message, fields) =>
    whole.log[level](`Configuration ${number}: ${message}`, {
      ...fields,
      configuration: number,
      ...(fields?.event === 'round' && { share: listeners.share() }),
    }),
  );
  const part = { label: `configuration ${number}`, input: { configuration: number }, worked: listeners.worked, log };
  return { ...whole, ...whole.part(part), plan };
}
