import { loggerFrom, type Logger } from '#core';
import type { Answer, Questions } from '#server';
import type { RunContext } from '../../training/server/context.js';
import type { Candidate } from './plan.js';

export interface Listeners {
  /** Hears every answer that counts. */
  readonly answered: (party: string, answer: Answer) => void;
  /** How much of the whole search is done, for a progress bar. */
  readonly share: () => number;
}

/** The search's context as one configuration sees it: its plan, and its number on every task and in every log line. */
export function contextOf(whole: RunContext, { number, plan }: Candidate, listeners: Listeners): RunContext {
  const dispatcher: Questions = {
    ask({ label, assign, ...question }, use) {
      const own = {
        ...question,
        label: `${label} (configuration ${number})`,
        ...(assign && { assign: (party: string) => ({ ...assign(party), configuration: number }) }),
      };
      return whole.dispatcher.ask(own, (answers) => {
        for (const [party, answer] of answers) listeners.answered(party, answer);
        return use(answers);
      });
    },
  };
  const log: Logger = loggerFrom((level, message, fields) =>
    whole.log[level](`Configuration ${number}: ${message}`, {
      ...fields,
      configuration: number,
      ...(fields?.event === 'round' && { share: listeners.share() }),
    }),
  );
  return { ...whole, plan, dispatcher, log };
}
