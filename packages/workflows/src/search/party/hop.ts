import type { Reply } from '#client';
import { isFiniteTensor, quote, STATE_PREFIX, type Tensors } from '#core';
import type { RoundState, wire } from '#protocol';
import type { StateStore } from '../../training/party/round-states.js';
import { train, type RoundWork } from '../../training/party/train.js';
import { diverged } from '../../training/party/update.js';

/** One visit of a hopping model: an ordinary round's training, but the optimizer's state comes and goes with it. */
export async function hop(task: wire.TrainTask, context: RoundWork): Promise<Reply> {
  const { states, work } = context;
  let own: RoundState;
  let travelling: Tensors = new Map();
  const store: StateStore = {
    after: async (round, model) => ({
      ...(own = await states.after(round, model)),
      optimizerState: work.optimizerState,
    }),
    save(place, { after }) {
      travelling = after.optimizerState;
      const broken = [...travelling].find(([, tensor]) => !isFiniteTensor(tensor));
      if (broken) throw diverged(`its optimizer's ${quote(broken[0])} holds NaN or an infinity`);
      return states.save(place, { before: own, after: { ...after, optimizerState: new Map() } });
    },
  };
  const finding = await train(task, { ...context, states: store });
  const { tensors: weights = new Map(), details } = finding.plain();
  const state = Array.from(travelling, ([name, tensor]) => [STATE_PREFIX + name, tensor] as const);
  const ownMeasures = context.terms.sharesMeasures ? finding.own : {};
  return { tensors: new Map([...weights, ...state]), details, ownMeasures };
}
