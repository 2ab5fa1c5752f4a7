import { jsonDigest, tensorsDigest, type wire } from '#core';
import { Evaluator, measuresOfTally } from '#trainers';
import { totalsFinding, type Finding } from '../work/reply.js';
import type { RoundWork } from '../work/round.js';
import { SitOut } from '../work/sit-out.js';
import { ownMeta, type Materials } from '../work/workbench.js';

/** Measures a round's model on the party's training rows. */
export async function measureTraining(
  { round, stateRound }: wire.ValidateTask,
  { party: { registry }, terms, workbench: { model }, states, work, signal }: RoundWork,
  materials: Materials,
): Promise<Finding> {
  const { extra, personal } = await states.after(stateRound, model);
  const runtime = materials.runtime.scope();
  const tally = await new Evaluator({ meta: ownMeta(terms, work.meta!), model, runtime, registry })
    .tally(new Map([...work.weights, ...personal]), materials.data, extra, signal)
    .finally(() => runtime.close());
  if (!tally.every(Number.isFinite)) throw new SitOut('diverged', "the model's outputs on its rows are not finite");
  return totalsFinding(tally, {
    sum: `the training measures of round ${round}`,
    given: () => jsonDigest([model.schema, tensorsDigest(work.weights)]),
    own: measuresOfTally(tally, model.schema, registry),
  });
}
