import { EntenteError, SILENT, unlessDamage, type RoundState } from '#core';
import type { Model } from '#trainers';
import { NEW_STATE, warmState } from '../state/warm-state.js';
import type { Party } from './party.js';
import type { Terms } from './terms.js';

export type StateStore = Pick<RoundStates, 'after' | 'save'>;

/** The states that a party's rounds start from and end in. */
export class RoundStates {
  #first: RoundState | undefined;

  constructor(
    private readonly party: Party,
    private readonly terms: Terms,
  ) {}

  /** What the party saved in a round or, for round 0, what it starts the run with. */
  async after(round: number, model: Model): Promise<RoundState> {
    const { options, state, log } = this.party;
    const { job, offer, run, budget } = this.terms;
    if (round === 0 && job.privacy) {
      if (offer.warmStart && !this.#first)
        log.info("The earlier run's state may hold gradients without noise, so it is not used.");
      return (this.#first = NEW_STATE);
    }
    if (round === 0) {
      const folders = [state.path, ...(options.earlierState === undefined ? [] : [options.earlierState])];
      return (this.#first ??= await warmState(offer.warmStart, {
        job,
        model,
        folders,
        log: job.rounds > 0 ? log : SILENT,
      }));
    }
    const saved = await run.load(round).catch(unlessDamage);
    if (saved) {
      budget?.checkPaid(round);
      return saved;
    }
    const loss = `The state that this party saved after round ${round} is missing or damaged in ${run.path}.`;
    if (!options.acceptStateLoss) {
      const advice =
        'Give the --state that it ran with, or pass --accept-state-loss to go on with a new optimizer, trainer state and personal layers.';
      throw new EntenteError('folder', `${loss} ${advice}`);
    }
    log.warn(`${loss} It goes on with a new optimizer, trainer state and personal layers.`);
    return NEW_STATE;
  }

  /** Says whether there was anything to save. Once there has been, even an empty state is saved. */
  async save(
    { round, keepRounds }: { round: number; keepRounds: readonly number[] },
    { before, after }: { before: RoundState; after: RoundState },
  ): Promise<boolean> {
    if (before === NEW_STATE && isEmpty(after)) return false;
    await this.terms.run.save(round, after, keepRounds);
    return true;
  }
}

function isEmpty({ optimizerState, extra, residual, personal, summary }: RoundState): boolean {
  const tensors = optimizerState.size + extra.tensors.size + residual.size + personal.size;
  return tensors + Object.keys(extra.values).length + Object.keys(summary).length === 0;
}
