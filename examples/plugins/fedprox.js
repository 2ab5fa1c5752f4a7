// FedProx (Li et al. 2020): each party's weights are pulled toward the global model while it trains.
// In a job: trainer: { name: my_fedprox, mu: 0.1 }
import { defineTrainer, loopSettings, mapValues, TrainingLoop, z } from 'entente/trainers';

export default defineTrainer({
  name: 'my_fedprox',
  version: '1.0.0',
  settings: loopSettings.extend({ mu: z.number().min(0).default(0.01) }),

  create(setup) {
    const loop = new TrainingLoop(setup, {
      // This builds a graph, once. `feeds.global` stands for whatever each round feeds below.
      gradients: (gradients, { weights, feeds }) =>
        mapValues(gradients, (gradient, name) => {
          const drift = weights.get(name).sub(feeds.global.get(name));
          return gradient.add(drift.mul(setup.settings.mu));
        }),
    });
    return {
      async train(round) {
        const result = await loop.train(round, { feeds: { global: round.weights } });
        return { ...result, measures: { steps: result.steps } };
      },
    };
  },
});
