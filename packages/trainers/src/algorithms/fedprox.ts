import { z } from 'zod';
import { BUILT_IN } from '#core';
import { mapValues } from '#engine';
import { TrainingLoop } from '../training/loop.js';
import { defineTrainer } from '../training/plugin.js';
import { loopSettings } from '../training/settings.js';

/** FedProx (Li et al. 2020): while a party trains, its weights are pulled toward the global model. */
export const fedprox = defineTrainer({
  name: 'fedprox',
  version: BUILT_IN,
  settings: loopSettings.extend({
    mu: z
      .number()
      .min(0)
      .default(0.01)
      .describe('Adds mu x (weights - global) to each gradient. Raise it if more local epochs make the model worse.'),
  }),
  create(setup) {
    const { mu } = setup.settings;
    const shared = new Set(setup.model.shared.map(({ name }) => name));
    const loop = new TrainingLoop<'global'>(setup, {
      gradients: (gradients, { weights, feeds }) =>
        mapValues(gradients, (gradient, name) =>
          shared.has(name) ? gradient.add(weights.get(name)!.sub(feeds.global.get(name)!).mul(mu)) : gradient,
        ),
    });
    return { train: (round) => loop.train(round, { feeds: { global: round.weights } }) };
  },
});
