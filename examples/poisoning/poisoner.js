// A trainer that is honest until `poison` is set. It then sends its update reversed and that many times as large,
// with its honest loss.
import { floatsOf, floatTensor } from 'entente/core';
import { defineTrainer, loopSettings, TrainingLoop, z } from 'entente/trainers';

export default defineTrainer({
  name: 'poisoner',
  version: '1.0.0',
  settings: loopSettings.extend({ poison: z.number().positive().optional() }),

  create(setup) {
    const { poison } = setup.settings;
    const loop = new TrainingLoop(setup);
    return {
      async train(round) {
        const result = await loop.train(round);
        if (poison === undefined) return result;
        const weights = new Map(result.weights);
        for (const { name, shape } of setup.model.trainable) {
          const honest = floatsOf(result.weights, name);
          const reversed = floatsOf(round.weights, name).map((start, i) => start - poison * (honest[i] - start));
          weights.set(name, floatTensor(reversed, shape));
        }
        return { ...result, weights };
      },
    };
  },
});
