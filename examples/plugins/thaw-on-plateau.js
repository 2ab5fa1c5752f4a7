// Fine-tuning in stages. The listed layers start frozen. Each time a measure stops improving, the last one that is still
// frozen joins in, at a lower rate. When it stops improving with all of them training, the run ends.
import { defineCallback, z } from 'entente/trainers';

export default defineCallback({
  name: 'thaw_on_plateau',
  version: '1.0.0',
  settings: z.strictObject({
    measure: z.string().default('loss'),
    patience: z.int().min(1).default(2),
    min_delta: z.number().min(0).default(0),
    factor: z.number().positive().default(0.5),
  }),
  watches: ({ measure }) => [{ measure }],
  freezes: true,

  create({ settings: { measure, patience, min_delta, factor }, layers, direction }) {
    const sign = direction(measure) === 'higher' ? 1 : -1;
    const before = ({ count }) => (count === 1 ? { freeze: layers } : undefined);
    const after = ({ measures, state = { waited: 0 }, frozen, lrFactor }) => {
      // Not every round is validated.
      if (!(measure in measures)) return undefined;
      const score = sign * measures[measure];
      if (score > (state.best ?? -Infinity) + min_delta) return { state: { best: score, waited: 0 } };
      if (state.waited + 1 < patience) return { state: { ...state, waited: state.waited + 1 } };
      const next = layers.findLast((layer) => frozen.includes(layer));
      if (next === undefined) return { stop: `${measure} has levelled off with every layer training` };
      return { unfreeze: [next], lrFactor: lrFactor * factor, state: { ...state, waited: 0 } };
    };
    // With both pairs of hooks, it can be listed under `callbacks` or under `trainer.callbacks`.
    return { beforeRound: before, afterRound: after, beforeEpoch: before, afterEpoch: after };
  },
});
