// FedNova (Wang et al. 2020). Under FedAvg, a party that takes more steps pulls the model further toward its own
// optimum. Here each party reports its change per step, and the server takes the mean number of steps along their mean.
// It needs only sums, so it works under secure aggregation.
import { floatsOf, floatTensor } from 'entente/core';
import { defineStrategy } from 'entente/server';
import { defineTrainer, loopSettings, TrainingLoop, z } from 'entente/trainers';

const parametersOf = (model) => model.shared.filter(({ role }) => role === 'parameter');

export const trainer = defineTrainer({
  name: 'fednova',
  version: '1.0.0',
  settings: loopSettings,
  // With momentum the steps would not count equally.
  needs: ['plain-sgd'],
  strategy: 'fednova',
  extras: (model) => [
    { name: 'steps', dtype: 'float64', shape: [1], mode: 'sum' },
    ...parametersOf(model).map(({ name, shape }) => ({ name: `step/${name}`, dtype: 'float32', shape, mode: 'sum' })),
  ],

  create(setup) {
    const loop = new TrainingLoop(setup);
    return {
      async train(round) {
        const result = await loop.train(round);
        const { share } = round;
        // The server sees plain sums, so each extra is multiplied by this party's share of the mean.
        const extras = new Map([
          ['steps', { dtype: 'float64', shape: [1], data: Float64Array.of(share * result.steps) }],
        ]);
        for (const { name, shape } of parametersOf(setup.model)) {
          const start = floatsOf(round.weights, name);
          const step = floatsOf(result.weights, name).map((end, i) => (share * (end - start[i])) / result.steps);
          extras.set(`step/${name}`, floatTensor(step, shape));
        }
        return { ...result, extras };
      },
    };
  },
});

export const strategy = defineStrategy({
  name: 'fednova',
  version: '1.0.0',
  settings: z.strictObject({ weighted: z.boolean().default(true) }),

  create: ({ model }) => ({
    async aggregate({ weights, updates }) {
      const steps = (await updates.sum('steps')).data[0] / updates.share;
      const moved = new Map();
      for (const { name, shape } of parametersOf(model)) {
        const { data: sum } = await updates.sum(`step/${name}`);
        const values = floatsOf(weights, name).map((value, i) => value + (steps * sum[i]) / updates.share);
        moved.set(name, floatTensor(values, shape));
      }
      // Running statistics are left out, so they become the parties' mean.
      return { weights: moved, measures: { effective_steps: steps } };
    },
  }),
});
