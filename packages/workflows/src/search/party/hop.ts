import { builtInTask, type TaskReply } from '#client';
import { EntenteError, isFiniteTensor, isPlausibleState, quote, STATE_PREFIX, type Tensors } from '#core';
import type { RoundState } from '#protocol';
import { spanDetails } from '../../training/party/handlers.js';
import type { RoundStateSource } from '../../training/party/round-states.js';
import { openTask, type Subject, type TaskContext } from '../../training/party/task-context.js';
import { train } from '../../training/party/train.js';
import { diverged } from '../../training/party/update.js';
import type { TrainInput } from '../../training/tasks.js';
import { HOP } from '../tasks.js';

/** One visit of a hopping model: an ordinary round's training, but the optimizer's state comes and goes with it. */
async function hop(task: TrainInput, context: TaskContext): Promise<TaskReply> {
  const { states, extra } = context;
  let own: RoundState;
  let travelling: Tensors = new Map();
  const store: RoundStateSource = {
    after: async (round, model) => ({
      ...(own = await states.after(round, model)),
      optimizerState: extra,
    }),
    save(place, { after }) {
      travelling = after.optimizerState;
      const broken = [...travelling].find(([, tensor]) => !isFiniteTensor(tensor));
      if (broken) throw diverged(`its optimizer's ${quote(broken[0])} holds NaN or an infinity`);
      return states.save(place, { before: own, after: { ...after, optimizerState: new Map() } });
    },
  };
  const result = await train(task, { ...context, extra: new Map(), states: store });
  const { tensors: weights = new Map(), output } = result.plain();
  const state = Array.from(travelling, ([name, tensor]) => [STATE_PREFIX + name, tensor] as const);
  const ownMeasures = context.accepted.sharesMeasures ? result.own : {};
  return { tensors: new Map([...weights, ...state]), output, ownMeasures };
}

export const hopTask = builtInTask(HOP, {
  form: 'answer',
  spanDetails,
  checkExtra(state, weights) {
    if (!isPlausibleState(state, weights))
      throw new EntenteError('protocol', "The server's optimizer state is far larger than its model.");
  },
  perform: async (subject: Subject, task) => hop(task.input, await openTask(subject, task)),
});
