import { z } from 'zod';
import { BUILT_IN } from '#core';
import { serverOptimizer } from './server-optimizer.js';
import { decay, weighted } from './settings.js';
import { defineStrategy, type StrategyPlugin } from './strategy.js';

interface Variant {
  readonly name: string;
  /** The default. */
  readonly betas: [number, number];
  /** The next v, given the square of this round's change. */
  readonly secondMoment: (v: number, square: number, beta2: number) => number;
}

/** Algorithm 2 of Reddi et al. 2021, whose variants differ only in v. There is no bias correction. */
export function defineAdaptive({ name, betas, secondMoment }: Variant): StrategyPlugin {
  return defineStrategy({
    name,
    version: BUILT_IN,
    settings: z.strictObject({
      lr: z.number().positive().default(0.01).describe('The size of a step, whatever the size of d. Tune it first.'),
      betas: z
        .tuple([decay, decay], 'must be two numbers, such as [0.9, 0.99].')
        .default(betas)
        .describe('How much of m, and of v, is kept from round to round.'),
      tau: z.number().positive().default(0.001).describe('Keeps the divisor above 0. v starts at its square.'),
      weighted,
    }),
    create({ model, settings }) {
      const { lr, tau } = settings;
      const [beta1, beta2] = settings.betas;
      return serverOptimizer(model, {
        slots: { m: 0, v: tau * tau },
        step(d, { m, v }) {
          for (let i = 0; i < d.length; i++) {
            m[i] = beta1 * m[i]! + (1 - beta1) * d[i]!;
            v[i] = secondMoment(v[i]!, d[i]! * d[i]!, beta2);
            d[i] = (lr * m[i]!) / (Math.sqrt(v[i]!) + tau);
          }
        },
      });
    },
  });
}
