import { defineAdaptive } from './adaptive.js';

/** FedAdam (Reddi et al. 2021): v is a running average of the squared changes. */
export const fedadam = defineAdaptive({
  name: 'fedadam',
  betas: [0.9, 0.99],
  secondMoment: (v, square, beta2) => beta2 * v + (1 - beta2) * square,
});
