import { defaultRoundOf, listOf, type Checkpoint } from '#core';
import { recordsIn, type RoundRecord } from '../folder/history.js';
import { isValidated, NO_STATES } from '../folder/progress.js';
import type { RunContext } from './context.js';

/** The parties that have not yet been given this model as the final one. */
export function owed({ attendance, folder }: RunContext, last: Checkpoint): string[] {
  const { delivered } = folder.run;
  const served = new Set(delivered?.round === last.round ? delivered.parties : []);
  return attendance.roster.filter((party) => !served.has(party));
}

/** The history's line of the round that the run stands for. */
export async function chosenRecord({ folder, log }: RunContext, last: Checkpoint): Promise<RoundRecord> {
  const [round, { record, diagnostics }] = [defaultRoundOf(last), folder.progress!];
  if (round === last.round) return record;
  if (!record.validation) {
    log.warn(
      `No round after round ${diagnostics?.last?.round ?? round} could be validated, so none of those could be the best. --last gives round ${last.round}.`,
    );
  }
  return (await recordsIn(folder.path)).find((line) => line.round === round) ?? record;
}

/** Gives these parties the best model and then the last one. */
export async function deliver(context: RunContext, last: Checkpoint, parties: readonly string[]): Promise<void> {
  const { attendance, folder, log } = context;
  let reached = parties;
  if (last.bestRound !== last.round) {
    const best = await folder.checkpoints.readIfSound(last.bestRound);
    if (best) reached = await hand(context, best, { parties, final: false });
    else log.warn(`The best round's checkpoint (${last.bestRound}) is damaged or gone, so parties get only the last.`);
  }
  reached = await hand(context, last, { parties: reached, final: true });
  const lacking = owed(context, last).filter((party) => !reached.includes(party));
  await folder.noteDelivery({
    round: last.round,
    parties: attendance.roster.filter((party) => !lacking.includes(party)),
  });
  if (lacking.length === 0) return;
  log.warn(`The model did not reach ${listOf(lacking)}. To hand it over, run the same commands again, here and there.`);
}

function hand(
  { attendance, dispatcher, folder }: RunContext,
  { meta, weights, round, lossHistory, bestRound, converged, threshold }: Checkpoint,
  { parties, final }: { parties: readonly string[]; final: boolean },
): Promise<string[]> {
  const states = new Map(folder.progress?.states);
  const validated = isValidated(folder.progress);
  const facts = { round, lossHistory: [...lossHistory], bestRound, converged, validated, threshold, final };
  return dispatcher.ask(
    {
      ...attendance.delivery(parties),
      label: 'The handover of the model',
      assign: (party) => {
        const stateRound = (states.get(party) ?? NO_STATES)[final ? 'last' : 'best'];
        return { meta, weights, stage: { $case: 'deliver', value: { ...facts, stateRound } } };
      },
    },
    (answers) => [...answers.keys()],
  );
}
