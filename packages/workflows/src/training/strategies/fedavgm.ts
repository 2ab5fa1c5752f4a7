import { z } from 'zod';
import { BUILT_IN } from '#core';
import { serverOptimizer } from './server-optimizer.js';
import { decay, weighted } from './settings.js';
import { defineStrategy } from './strategy.js';

/** FedAvg with momentum at the server (Hsu et al. 2019). */
export const fedavgm = defineStrategy({
  name: 'fedavgm',
  version: BUILT_IN,
  settings: z.strictObject({
    lr: z.number().positive().default(1).describe("The server's learning rate."),
    momentum: decay.default(0.9).describe('How much of m is kept from round to round.'),
    weighted,
  }),
  create: ({ model, settings: { lr, momentum } }) =>
    serverOptimizer(model, {
      slots: { m: 0 },
      step(d, { m }) {
        for (let i = 0; i < d.length; i++) d[i] = lr * (m[i] = momentum * m[i]! + d[i]!);
      },
    }),
});
